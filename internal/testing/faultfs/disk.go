package faultfs

import (
	"maps"
	"path"
	"slices"
	"strings"
)

// A Disk is a model of storage that promises no more than POSIX does.
//
//   - A change to a file is durable once the process that made it syncs the file.
//     Another node's sync does not reach its cache.
//   - What MPI-IO or libhdf5 wrote past the seam is durable once any process does.
//   - A change to a directory is durable once that directory is synced. Syncing
//     a file does not make its name durable.
//   - Until then any change may be lost, whatever becomes of the others, and a
//     write may be torn. A rename within one directory is atomic.
//
// The zero Disk has empty volumes.
type Disk struct {
	changes []change
	handles map[handle]node
	serial  int
}

// A node is a file or a directory. The zero node holds the volumes.
type node struct {
	id   int
	file bool
}

type handle struct{ writer, number int }

// anyone is the writer of the changes that any process's sync makes durable.
const anyone = -1

// A change is a Write, Allocate or Truncate of a file, or a Rename in a
// directory. A Rename from no name adds an entry, and one to no name removes it.
type change struct {
	Op
	serial  int
	of      node
	child   node
	writer  int
	durable bool
}

// Clone returns an independent copy: what is left when the processes are killed
// and the machines run on.
func (d *Disk) Clone() *Disk {
	return &Disk{slices.Clone(d.changes), maps.Clone(d.handles), d.serial}
}

// Apply adds the next record of a journal.
func (d *Disk) Apply(r Record) {
	h := handle{r.Writer, r.Handle}
	switch r.Kind {
	case Open, Create:
		if d.handles == nil {
			d.handles = map[handle]node{}
		}
		d.handles[h] = d.find(r.Path, true)
	case Mkdir:
		d.find(r.Path, false)
	case Link:
		d.rename(d.parent(r.To), "", path.Base(r.To), d.find(r.Path, true))
	case Remove:
		d.rename(d.parent(r.Path), path.Base(r.Path), "", d.find(r.Path, true))
	case Rename:
		from, to, child := d.parent(r.Path), d.parent(r.To), d.find(r.Path, true)
		if from == to {
			d.rename(from, path.Base(r.Path), path.Base(r.To), child)
		} else {
			d.rename(to, "", path.Base(r.To), child)
			d.rename(from, path.Base(r.Path), "", child)
		}
	case Write, Allocate, Truncate:
		d.add(change{Op: r.Op, of: d.handles[h], writer: r.Writer})
	case Sync, SyncDir:
		d.Observe(r)
		n := d.synced(r)
		for i := range d.changes {
			if c := &d.changes[i]; c.of == n && (c.writer == r.Writer || c.writer == anyone) {
				c.durable = true
			}
		}
	}
}

// Observe takes from a Sync or SyncDir only what it shows of changes past the
// seam, and makes nothing durable.
func (d *Disk) Observe(r Record) {
	switch r.Kind {
	case Sync:
		d.observeFile(d.synced(r), r.Data)
	case SyncDir:
		dir := d.synced(r)
		for _, name := range r.Names {
			d.find(path.Join(r.Path, name), true)
		}
		entries := d.entries(dir)
		for _, name := range slices.Sorted(maps.Keys(entries)) {
			if !slices.Contains(r.Names, name) {
				d.rename(dir, name, "", entries[name])
			}
		}
	}
}

func (d *Disk) synced(r Record) node {
	if r.Kind == Sync {
		return d.handles[handle{r.Writer, r.Handle}]
	}
	return d.find(r.Path, false)
}

// observeFile adds the writes that turn a file into actual. They span no byte
// that was written through the seam and is unchanged, since any sync would make
// that byte durable.
func (d *Disk) observeFile(file node, actual []byte) {
	known := d.content(file)
	if len(known) != len(actual) {
		d.add(change{Op: Op{Kind: Truncate, Size: int64(len(actual))}, of: file, writer: anyone})
		known = resize(known, len(actual))
	}
	for at := 0; at < len(actual); at++ {
		if actual[at] == known[at] {
			continue
		}
		start := at
		for at < len(actual) && (actual[at] != known[at] || known[at] == 0) {
			at++
		}
		d.add(change{Op: Op{Kind: Write, Offset: int64(start), Data: actual[start:at]}, of: file, writer: anyone})
	}
}

func (d *Disk) add(c change) {
	d.serial++
	c.serial = d.serial
	d.changes = append(d.changes, c)
}

func (d *Disk) rename(dir node, from, to string, child node) {
	d.add(change{Op: Op{Kind: Rename, Path: from, To: to}, of: dir, child: child, writer: anyone, durable: dir == node{}})
}

func (d *Disk) parent(name string) node {
	if !strings.Contains(name, "/") {
		return node{}
	}
	return d.find(path.Dir(name), false)
}

// find returns the node at a path, and creates it if it is new.
func (d *Disk) find(name string, file bool) node {
	dir := d.parent(name)
	n, ok := d.entries(dir)[path.Base(name)]
	if !ok {
		n = node{d.serial + 1, file}
		d.rename(dir, "", path.Base(name), n)
	}
	return n
}

func (d *Disk) entries(dir node) map[string]node {
	entries := map[string]node{}
	for i := range d.changes {
		c := &d.changes[i]
		if c.of != dir {
			continue
		}
		if entries[c.Path] == c.child {
			delete(entries, c.Path)
		}
		if c.To != "" {
			entries[c.To] = c.child
		}
	}
	return entries
}

func (d *Disk) content(file node) (data []byte) {
	for i := range d.changes {
		switch c := &d.changes[i]; {
		case c.of != file:
		case c.Kind == Truncate:
			data = resize(data, int(c.Size))
		case c.Kind == Allocate:
			data = resize(data, max(len(data), int(c.Size)))
		default:
			data = resize(data, max(len(data), int(c.Offset)+len(c.Data)))
			copy(data[c.Offset:], c.Data)
		}
	}
	return data
}

func resize(data []byte, size int) []byte {
	return append(data[:min(size, len(data))], make([]byte, max(size-len(data), 0))...)
}
