package faultfs

import (
	"bytes"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// sector is the unit in which a write tears.
const sector = 512

// Synced returns what is left if a power cut loses all that it may.
func (d *Disk) Synced() *Disk { return d.keeping(func(*change) bool { return false }) }

// Cuts yields descriptions and states of the disk after a power cut now. Of the
// unsynced changes they keep none, those to directories, those to files, each one
// alone, all but each one and, tears times, a random choice with torn writes.
func (d *Disk) Cuts(rng *rand.Rand, tears int) iter.Seq2[string, *Disk] {
	return func(yield func(string, *Disk) bool) {
		more := yield("nothing unsynced is kept", d.Synced()) &&
			yield("only names are kept", d.keeping(func(c *change) bool { return !c.of.file })) &&
			yield("only data is kept", d.keeping(func(c *change) bool { return c.of.file }))
		for _, one := range d.changes {
			if more && !one.durable {
				what := fmt.Sprintf("change %d (%s %q %q)", one.serial, one.Kind, one.Path, one.To)
				more = yield("only "+what+" is kept", d.keeping(func(c *change) bool { return c.serial == one.serial })) &&
					yield("only "+what+" is lost", d.keeping(func(c *change) bool { return c.serial != one.serial }))
			}
		}
		for ; more && tears > 0; tears-- {
			more = yield("changes are torn at random", d.torn(rng))
		}
	}
}

// keeping returns a disk at rest, with the durable changes and those that keep
// accepts, which it may alter.
func (d *Disk) keeping(keep func(*change) bool) *Disk {
	after := &Disk{serial: d.serial, changes: make([]change, 0, len(d.changes))}
	for _, c := range d.changes {
		if c.durable || keep(&c) {
			c.durable = true
			after.changes = append(after.changes, c)
		}
	}
	return after
}

func (d *Disk) torn(rng *rand.Rand) *Disk {
	return d.keeping(func(c *change) bool {
		if c.Kind == Write {
			c.Data = bytes.Clone(c.Data[:min(len(c.Data), (1+rng.IntN(len(c.Data)/sector+2))*sector)])
			for part := range slices.Chunk(c.Data, sector) {
				if rng.IntN(3) == 0 {
					copy(part, bytes.Repeat([]byte{byte(rng.IntN(2) * 0xa5)}, sector))
				}
			}
			c.serial = -rng.Int()
		}
		return rng.IntN(4) > 0
	})
}

// walk visits each path that can be reached, parents first.
func (d *Disk) walk(dir node, prefix string, visit func(name string, n node)) {
	entries := d.entries(dir)
	for _, base := range slices.Sorted(maps.Keys(entries)) {
		name, n := path.Join(prefix, base), entries[base]
		visit(name, n)
		if !n.file {
			d.walk(n, name, visit)
		}
	}
}

// Key is the same for two states of one disk only if they hold the same, but for
// files with the given base names.
func (d *Disk) Key(ignored ...string) string {
	var key strings.Builder
	d.walk(node{}, "", func(name string, n node) {
		if slices.Contains(ignored, path.Base(name)) {
			return
		}
		fmt.Fprint(&key, "\n", name)
		for i := range d.changes {
			if c := &d.changes[i]; n.file && c.of == n {
				fmt.Fprint(&key, " ", c.serial)
			}
		}
	})
	return key.String()
}

// Extract creates the disk's files under root, as last modified at the given time.
// Each volume is an empty directory there.
func (d *Disk) Extract(root string, modified time.Time) (err error) {
	var names []string
	written := map[node]string{}
	d.walk(node{}, root, func(name string, n node) {
		name = filepath.FromSlash(name)
		switch {
		case err != nil:
		case !n.file:
			err = os.MkdirAll(name, 0o777)
		case written[n] != "":
			err = os.Link(written[n], name)
		default:
			err = os.WriteFile(name, d.content(n), 0o666)
		}
		names, written[n] = append(names, name), name
	})
	for _, name := range names {
		if err == nil {
			err = os.Chtimes(name, modified, modified)
		}
	}
	return err
}
