package memfs

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"
)

// An inum is the number of an inode. It is never reused, and is the same in clones.
type inum int

const noInode inum = 0

// An inode is a file, a directory or a symbolic link.
type inode struct {
	owner    *byte // the Disk with this mark may change it in place
	mount    mount
	mode     fs.FileMode
	modified time.Time
	target   string // of a symbolic link
	covered  int    // on a mount point, the index of the volume that is mounted there

	now contents
	// Unless everything is durable, now is the result of applying changes to base.
	base    contents
	changes []change
}

// contents are what a file or a directory holds.
type contents struct {
	data    []byte
	entries map[string]inum
}

func (c contents) clone() contents { return contents{slices.Clone(c.data), maps.Clone(c.entries)} }

// A writer identifies a process.
type writer struct {
	host   string
	number int
}

type changeKind string

const (
	write    changeKind = "write"
	allocate changeKind = "allocate"
	truncate changeKind = "truncate"
	rename   changeKind = "rename"
)

// A change is the unit that a power cut keeps or loses.
type change struct {
	kind    changeKind
	serial  int
	writer  writer
	durable bool

	offset int    // where a write starts, or where the file ends after the other two kinds
	data   []byte // of a write; never modified

	// A rename from no name adds an entry, and one to no name removes it. For the other
	// kinds, to is the name under which the file was opened.
	from, to string
	child    inum
}

func (c *change) String() string {
	if c.kind == rename {
		return fmt.Sprintf("change %d (rename %q %q)", c.serial, c.from, c.to)
	}
	return fmt.Sprintf("change %d (%s of %q at %d)", c.serial, c.kind, c.to, c.offset)
}

func (c *contents) apply(ch *change) {
	switch ch.kind {
	case write:
		c.resize(max(len(c.data), ch.offset+len(ch.data)))
		copy(c.data[ch.offset:], ch.data)
	case allocate:
		c.resize(max(len(c.data), ch.offset))
	case truncate:
		c.resize(ch.offset)
	case rename:
		if c.entries[ch.from] == ch.child {
			delete(c.entries, ch.from)
		}
		if ch.to != "" {
			c.entries[ch.to] = ch.child
		}
	}
}

func (c *contents) resize(size int) {
	c.data = append(c.data[:min(size, len(c.data))], make([]byte, max(size-len(c.data), 0))...)
}

func (d *Disk) newInode(m mount, mode fs.FileMode) inum {
	node := &inode{owner: d.owner, mount: m, mode: mode, modified: d.clock.Now()}
	if mode.IsDir() {
		node.now.entries = map[string]inum{}
	}
	d.inodes = append(d.inodes, node)
	return inum(len(d.inodes) - 1)
}

// edit returns an inode that may be changed, after copying it if a clone shares it.
func (d *Disk) edit(n inum) *inode {
	if d.inodes[n].owner != d.owner {
		node := *d.inodes[n]
		node.owner, node.now, node.changes = d.owner, node.now.clone(), slices.Clone(node.changes)
		d.inodes[n] = &node
	}
	return d.inodes[n]
}

// change applies a change to an inode, and remembers it for as long as it matters to
// a power cut.
func (d *Disk) change(n inum, c change) {
	node := d.edit(n)
	if len(node.changes) == 0 && !c.durable {
		node.base = node.now.clone()
	}
	if len(node.changes) > 0 || !c.durable {
		d.serial++
		c.serial, c.data = d.serial, slices.Clone(c.data)
		node.changes = append(node.changes, c)
	}
	node.now.apply(&c)
	node.modified = d.clock.Now()
}

// sync makes durable the changes of an inode that a sync by one process reaches.
func (d *Disk) sync(n inum, by writer) {
	if len(d.inodes[n].changes) == 0 {
		return
	}
	node, all := d.edit(n), true
	for i := range node.changes {
		c := &node.changes[i]
		inherited := c.writer.host == by.host && !d.living[c.writer]
		c.durable = c.durable || c.kind == rename || c.writer == by || c.writer.host == AnyHost || inherited
		all = all && c.durable
	}
	if all {
		node.base, node.changes = contents{}, nil
	}
}

// info is the fs.FileInfo of an inode.
type info struct {
	name     string
	inum     inum
	size     int64
	mode     fs.FileMode
	modified time.Time
}

func (i info) Name() string       { return i.name }
func (i info) Size() int64        { return i.size }
func (i info) Mode() fs.FileMode  { return i.mode }
func (i info) ModTime() time.Time { return i.modified }
func (i info) IsDir() bool        { return i.mode.IsDir() }
func (i info) Sys() any           { return i.inum }
