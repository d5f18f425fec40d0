// Package memfs is a cluster's storage in memory, for tests. A [Disk] holds the
// files of all hosts. Each pretend process uses it through its own [Process], which
// is a vfs.FS, and a test changes it by hand through a [Shell].
//
// A Disk promises no more about a power cut than POSIX does:
//
//   - A change to a file is durable once the process that made it syncs the file.
//     Another process may be on another node, whose sync does not reach its cache.
//   - What a dead process has written stays in its host's cache, and is durable once
//     any process on that host syncs the file.
//   - A change to a directory is durable once any process syncs that directory.
//     Syncing a file does not make its name durable.
//   - Until then any change may be lost, whatever becomes of the others, and a
//     write may be torn. A rename within one directory is atomic.
//
// [Disk.Clone] gives what is left if all processes are killed, and [Disk.Cuts] what
// a power cut can leave. Errors are those of vfs.OS on Linux, for a user whom no
// permission stops. The working directory is "/".
package memfs

import (
	"io/fs"
	"maps"
	"path"
	"slices"
	"sync"

	"github.com/ckpt-go/ckpt/internal/clock"
)

// A Volume is a mounted file system.
type Volume struct {
	// Path is the mount point, which is the same on all hosts.
	Path string
	// Local gives each host a volume of its own at Path. Otherwise all share one.
	Local bool
	// Capacity is the most bytes that its files can hold. Zero sets no limit.
	Capacity int64
	// InMemory makes it a tmpfs, which a power cut empties.
	InMemory bool
	// NoLocks makes Lock fail with ENOSYS, and NoLinks makes Link fail with EPERM.
	NoLocks, NoLinks bool
	// Kind is what vfs.FS.Kind returns. The default is "memfs".
	Kind string
}

// A Disk is the storage of all hosts. Its methods are safe for concurrent use.
type Disk struct {
	clock clock.Clock

	mu      sync.Mutex
	volumes []Volume        // the first is at "/"
	roots   map[mount]inum  // the root directory of each volume in use
	inodes  []*inode        // by inum; clones share them until they change
	owner   *byte           // marks the inodes that no clone shares
	serial  int             // of the last change
	locks   map[inum]*file  // the open file that holds each lock
	living  map[writer]bool // the processes that have not been killed
	started int             // the number of processes so far
	watcher func(what string, after *Disk)
}

// A mount is one volume as some hosts see it.
type mount struct {
	volume int    // an index of Disk.volumes
	host   string // empty unless the volume is local
}

// New returns a Disk with empty volumes. Unless one of them is at "/", a shared volume
// is added there. A volume must not lie inside another, except that one. Modification
// times come from c, or from the system's clock if c is nil.
func New(c clock.Clock, volumes ...Volume) *Disk {
	if c == nil {
		c = clock.System{}
	}
	d := &Disk{
		clock: c, volumes: []Volume{{Path: "/"}}, roots: map[mount]inum{}, inodes: []*inode{noInode: nil},
		owner: new(byte), locks: map[inum]*file{}, living: map[writer]bool{},
	}
	sh := d.Shell("")
	for _, v := range volumes {
		v.Path = path.Clean(v.Path)
		if v.Path == "/" {
			d.volumes[0] = v
			continue
		}
		if err := sh.MkdirAll(v.Path); err != nil {
			panic(err) // the path is not a valid one
		}
		at, _ := sh.lookUp(v.Path, follow) // it has just been made
		d.edit(at.inum).covered = len(d.volumes)
		d.volumes = append(d.volumes, v)
	}
	return d
}

// SetCapacity changes the capacity of the volume at a mount point, on every host.
func (d *Disk) SetCapacity(mountPoint string, bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.volumes[slices.IndexFunc(d.volumes, func(v Volume) bool { return v.Path == mountPoint })].Capacity = bytes
}

// Wipe empties a host's local volumes for good, as when a node is replaced.
func (d *Disk) Wipe(host string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.roots, func(m mount, _ inum) bool { return d.volumes[m.volume].Local && m.host == host })
}

// Watch has the Disk call watcher after each operation that changes or syncs
// something, with a description and a [Disk.Clone]. No other operation runs during
// the call, so watcher sees every state in order, and must not use this Disk or its
// processes. A nil watcher ends that.
func (d *Disk) Watch(watcher func(what string, after *Disk)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.watcher = watcher
}

// Clone returns an independent copy that has no processes. That is what is left when
// a job is killed and the machines run on: nothing is lost, and what was unsynced
// still is. It copies no file's data.
func (d *Disk) Clone() *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.clone()
}

// The unexported methods of Disk expect the caller to hold its lock.

func (d *Disk) clone() *Disk {
	d.owner = new(byte)
	return &Disk{
		clock: d.clock, volumes: slices.Clone(d.volumes), roots: maps.Clone(d.roots), inodes: slices.Clone(d.inodes),
		owner: new(byte), serial: d.serial, locks: map[inum]*file{}, living: map[writer]bool{}, started: d.started,
	}
}

// root returns the root directory of a volume, as a host sees it.
func (d *Disk) root(volume int, host string) inum {
	m := mount{volume: volume}
	if d.volumes[volume].Local {
		m.host = host
	}
	if d.roots[m] == noInode {
		d.roots[m] = d.newInode(m, fs.ModeDir|0o755)
	}
	return d.roots[m]
}

// walk visits what lies under a directory of one volume, in sorted order and with
// parents first. It enters a directory only if visit returns true.
func (d *Disk) walk(dir inum, prefix string, visit func(parent inum, name string, n inum) bool) {
	entries := d.inodes[dir].now.entries
	for _, base := range slices.Sorted(maps.Keys(entries)) {
		name, n := path.Join(prefix, base), entries[base]
		if visit(dir, name, n) && d.inodes[n].mode.IsDir() {
			d.walk(n, name, visit)
		}
	}
}

// free returns the bytes that a volume can still take.
func (d *Disk) free(m mount) int64 {
	const plenty = 1 << 40
	free := d.volumes[m.volume].Capacity
	if free == 0 {
		return plenty
	}
	counted := map[inum]bool{}
	d.walk(d.root(m.volume, m.host), "", func(_ inum, _ string, n inum) bool {
		if !counted[n] {
			free -= int64(len(d.inodes[n].now.data))
		}
		counted[n] = true
		return true
	})
	return max(free, 0)
}
