package memfs

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"
)

// sector is the unit in which a write tears.
const sector = 512

// Synced returns what is left if a power cut now loses all that it may.
func (d *Disk) Synced() *Disk { return d.Clone().keeping(func(*change) bool { return false }) }

// Torn returns what is left if a power cut now keeps a random choice of the unsynced
// changes, and tears the writes among them.
func (d *Disk) Torn(rng *rand.Rand) *Disk {
	return d.Clone().keeping(func(c *change) bool {
		if c.kind == write {
			c.data = bytes.Clone(c.data[:min(len(c.data), (1+rng.IntN(len(c.data)/sector+2))*sector)])
			for part := range slices.Chunk(c.data, sector) {
				if rng.IntN(3) == 0 {
					copy(part, bytes.Repeat([]byte{byte(rng.IntN(2) * 0xa5)}, sector))
				}
			}
		}
		return rng.IntN(4) > 0
	})
}

// Cuts yields descriptions and states of the disk after a power cut now. Of the
// unsynced changes they keep none, those to directories, those to files, each one
// alone, and all but each one. Then come so many results of [Disk.Torn]. Many of the
// states are equal, which [Disk.Key] tells.
func (d *Disk) Cuts(rng *rand.Rand, tears int) iter.Seq2[string, *Disk] {
	now := d.Clone()
	return func(yield func(string, *Disk) bool) {
		offer := func(what string, keep func(*change) bool) bool { return yield(what, now.Clone().keeping(keep)) }
		more := yield("nothing unsynced is kept", now.Synced()) &&
			offer("only names are kept", func(c *change) bool { return c.kind == rename }) &&
			offer("only data is kept", func(c *change) bool { return c.kind != rename })
		for _, n := range now.unsynced() {
			for _, one := range now.inodes[n].changes {
				if more && !one.durable {
					more = offer("only "+one.String()+" is kept", func(c *change) bool { return c.serial == one.serial }) &&
						offer("only "+one.String()+" is lost", func(c *change) bool { return c.serial != one.serial })
				}
			}
		}
		for ; more && tears > 0; tears-- {
			more = yield("changes are torn at random", now.Torn(rng))
		}
	}
}

// unsynced returns, in order, the inodes that have unsynced changes and may have a
// name after a power cut.
func (d *Disk) unsynced() (found []inum) {
	seen := make([]bool, len(d.inodes))
	var visit func(n inum)
	visit = func(n inum) {
		if n == noInode || seen[n] {
			return
		}
		seen[n] = true
		node := d.inodes[n]
		if len(node.changes) > 0 {
			found = append(found, n)
		}
		for _, entries := range [...]map[string]inum{node.now.entries, node.base.entries} {
			for _, child := range entries {
				visit(child)
			}
		}
		for i := range node.changes {
			visit(node.changes[i].child)
		}
	}
	for _, root := range d.roots {
		visit(root)
	}
	slices.Sort(found)
	return found
}

// keeping cuts the power of a fresh clone, and returns it. It keeps the durable changes
// and those that keep accepts, which keep may also alter.
func (d *Disk) keeping(keep func(*change) bool) *Disk {
	maps.DeleteFunc(d.roots, func(m mount, _ inum) bool { return d.volumes[m.volume].InMemory })
	movedDirectory := false
	for _, n := range d.unsynced() {
		node := *d.inodes[n]
		node.owner, node.now = d.owner, node.base.clone()
		for _, c := range node.changes {
			if c.durable || keep(&c) {
				node.now.apply(&c)
			}
			movedDirectory = movedDirectory || c.kind == rename && c.to == "" && d.inodes[c.child].mode.IsDir()
		}
		node.base, node.changes = contents{}, nil
		d.inodes[n] = &node
	}
	if movedDirectory {
		d.dropSecondNames()
	}
	return d
}

// dropSecondNames leaves each directory with one name, as fsck does. Half of a rename
// between two directories can give it two, or put it inside itself.
func (d *Disk) dropSecondNames() {
	seen := map[inum]bool{}
	for _, root := range d.roots {
		d.walk(root, "", func(parent inum, name string, n inum) bool {
			second := seen[n] && d.inodes[n].mode.IsDir()
			if second {
				delete(d.edit(parent).now.entries, path.Base(name))
			}
			seen[n] = true
			return !second
		})
	}
}

// Key is the same for two disks only if they hold the same names, hard links and
// bytes. It leaves out files with the given base names, the modification times, and
// which changes are durable.
func (d *Disk) Key(ignored ...string) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	var key strings.Builder
	firstName := map[inum]string{}
	mounts := slices.SortedFunc(maps.Keys(d.roots), func(a, b mount) int {
		return cmp.Or(cmp.Compare(a.volume, b.volume), cmp.Compare(a.host, b.host))
	})
	for _, m := range mounts {
		d.walk(d.roots[m], m.host+":"+d.volumes[m.volume].Path, func(_ inum, name string, n inum) bool {
			switch node := d.inodes[n]; {
			case slices.Contains(ignored, path.Base(name)):
			case firstName[n] != "":
				fmt.Fprintf(&key, "%s = %s\n", name, firstName[n])
			default:
				firstName[n] = name
				fmt.Fprintf(&key, "%s %v %s%x\n", name, node.mode.Type(), node.target, xxh3.Hash(node.now.data))
			}
			return true
		})
	}
	return key.String()
}
