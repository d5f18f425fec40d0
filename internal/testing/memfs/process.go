package memfs

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"syscall"

	"github.com/ckpt-go/ckpt/internal/vfs"
)

// AnyHost is the host of a process whose writes become durable when any process
// syncs the file. It stands for MPI-IO and libhdf5, whose writers a test cannot tell apart.
const AnyHost = "*"

// A Process is one process's view of a Disk. It implements vfs.FS.
type Process struct {
	disk    *Disk
	id      writer
	durable bool // its changes need no sync
}

// Process starts a process on a host.
func (d *Disk) Process(host string) *Process {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.started++
	p := &Process{disk: d, id: writer{host, d.started}}
	d.living[p.id] = true
	return p
}

// Kill releases the process's locks. From then on its operations do nothing and fail
// with EIO, except that Close succeeds.
func (p *Process) Kill() {
	d := p.disk
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.living, p.id)
	maps.DeleteFunc(d.locks, func(_ inum, holder *file) bool { return holder.process == p })
}

// read runs an operation that changes nothing, with the disk's lock held.
func (p *Process) read(op, name string, body func() error) error {
	p.disk.mu.Lock()
	defer p.disk.mu.Unlock()
	var err error = syscall.EIO
	if p.disk.living[p.id] {
		err = body()
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: name, Err: err}
	}
	return nil
}

// write is read for an operation that the disk's watcher must hear of.
func (p *Process) write(op, name string, body func() error) error {
	return p.read(op, name, func() error {
		err := body()
		if d := p.disk; err == nil && d.watcher != nil {
			d.watcher(fmt.Sprintf("process %d on %s: %s %s", p.id.number, p.id.host, op, name), d.clone())
		}
		return err
	})
}

// writeTwo is write for an operation on two paths, which returns an *os.LinkError.
func (p *Process) writeTwo(op, from, to string, body func() error) error {
	if err, failed := p.write(op, from+" "+to, body).(*fs.PathError); failed { //nolint:errorlint // write wraps nothing around it.
		return &os.LinkError{Op: op, Old: from, New: to, Err: err.Err}
	}
	return nil
}

func (p *Process) change(n inum, c change) {
	c.writer, c.durable = p.id, p.durable
	p.disk.change(n, c)
}

func (p *Process) addName(at place, n inum) {
	p.change(at.dir(), change{kind: rename, to: at.name, child: n})
}

func (p *Process) removeName(at place) {
	p.change(at.dir(), change{kind: rename, from: at.name, child: at.inum})
}

// create makes an inode at a path that must not exist.
func (p *Process) create(name string, mode fs.FileMode) (inum, error) {
	at, err := p.vacancy(name)
	if err != nil {
		return noInode, err
	}
	n := p.disk.newInode(p.disk.inodes[at.dir()].mount, mode)
	p.addName(at, n)
	return n, nil
}

// Open implements vfs.FS.
func (p *Process) Open(name string, mode vfs.Mode) (vfs.File, error) {
	f := &file{process: p, name: name, writable: mode&(vfs.Write|vfs.Create) != 0}
	var err error
	if mode&vfs.Create != 0 {
		err = p.write("open", name, func() (err error) {
			f.inum, err = p.create(name, 0o644)
			return err
		})
	} else {
		err = p.read("open", name, func() error {
			at, err := p.lookUp(name, follow)
			if err == nil && f.writable && p.disk.inodes[at.inum].mode.IsDir() {
				return syscall.EISDIR
			}
			f.inum = at.inum
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Mkdir implements vfs.FS.
func (p *Process) Mkdir(name string) error {
	return p.write("mkdir", name, func() error {
		_, err := p.create(name, fs.ModeDir|0o755)
		return err
	})
}

// Rename implements vfs.FS. Like os.Rename, it never replaces a directory.
func (p *Process) Rename(from, to string) error {
	return p.writeTwo("rename", from, to, func() error {
		src, srcErr := p.resolve(from, noFollow)
		dst, dstErr := p.resolve(to, noFollow)
		if err := cmp.Or(srcErr, dstErr); err != nil {
			return err
		}
		d := p.disk
		switch moved, replaced := d.inodes[src.inum], d.inodes[dst.inum]; {
		case moved == nil:
			return syscall.ENOENT
		case replaced != nil && replaced.mode.IsDir() && (from == to || moved != replaced):
			return syscall.EEXIST
		case d.inodes[src.dir()].mount != d.inodes[dst.dir()].mount:
			return syscall.EXDEV
		case dst.inside(src.inum):
			return syscall.EINVAL
		case moved == replaced:
		case replaced != nil && moved.mode.IsDir():
			return syscall.ENOTDIR
		case d.isMountPoint(src):
			return syscall.EBUSY
		case src.dir() == dst.dir():
			p.change(src.dir(), change{kind: rename, from: src.name, to: dst.name, child: src.inum})
		default:
			p.addName(dst, src.inum)
			p.removeName(src)
		}
		return nil
	})
}

// Link implements vfs.FS.
func (p *Process) Link(from, to string) error {
	return p.writeTwo("link", from, to, func() error {
		src, srcErr := p.lookUp(from, noFollow)
		dst, dstErr := p.vacancy(to)
		if err := cmp.Or(srcErr, dstErr); err != nil {
			return err
		}
		switch d, node := p.disk, p.disk.inodes[src.inum]; {
		case node.mount != d.inodes[dst.dir()].mount:
			return syscall.EXDEV
		case node.mode.IsDir() || d.volumes[node.mount.volume].NoLinks:
			return syscall.EPERM
		}
		p.addName(dst, src.inum)
		return nil
	})
}

// Remove implements vfs.FS.
func (p *Process) Remove(name string) error {
	return p.write("remove", name, func() error {
		at, err := p.lookUp(name, noFollow)
		switch {
		case err != nil:
			return err
		case p.disk.isMountPoint(at):
			return syscall.EBUSY
		case len(p.disk.inodes[at.inum].now.entries) > 0:
			return syscall.ENOTEMPTY
		}
		p.removeName(at)
		return nil
	})
}

// ReadDir implements vfs.FS.
func (p *Process) ReadDir(name string) (names []string, _ error) {
	err := p.read("open", name, func() error {
		at, err := p.lookUpDir(name)
		if err == nil {
			names = slices.Sorted(maps.Keys(p.disk.inodes[at.inum].now.entries))
		}
		return err
	})
	return names, err
}

// SyncDir implements vfs.FS.
func (p *Process) SyncDir(name string) error {
	return p.write("syncdir", name, func() error {
		at, err := p.lookUpDir(name)
		if err == nil {
			p.disk.sync(at.inum, p.id)
		}
		return err
	})
}

// inspect calls body with the inode at a path.
func (p *Process) inspect(op, name string, last linkPolicy, body func(place, *inode)) error {
	return p.read(op, name, func() error {
		at, err := p.lookUp(name, last)
		if err == nil {
			body(at, p.disk.inodes[at.inum])
		}
		return err
	})
}

// Stat implements vfs.FS.
func (p *Process) Stat(name string) (fs.FileInfo, error) { return p.stat("stat", name, follow) }

// Lstat is like os.Lstat.
func (p *Process) Lstat(name string) (fs.FileInfo, error) { return p.stat("lstat", name, noFollow) }

func (p *Process) stat(op, name string, last linkPolicy) (result fs.FileInfo, _ error) {
	err := p.inspect(op, name, last, func(at place, node *inode) {
		result = info{path.Base(name), at.inum, int64(len(node.now.data) + len(node.target)), node.mode, node.modified}
	})
	return result, err
}

// Free implements vfs.FS.
func (p *Process) Free(name string) (free int64, _ error) {
	err := p.inspect("statfs", name, follow, func(_ place, node *inode) { free = p.disk.free(node.mount) })
	return free, err
}

// volume returns the volume that holds a path.
func (p *Process) volume(name string) (v Volume, _ error) {
	err := p.inspect("statfs", name, follow, func(_ place, node *inode) { v = p.disk.volumes[node.mount.volume] })
	return v, err
}

// Kind implements vfs.FS.
func (p *Process) Kind(name string) string {
	v, err := p.volume(name)
	if err != nil {
		return "unknown"
	}
	if v.InMemory {
		return "tmpfs"
	}
	return cmp.Or(v.Kind, "memfs")
}

// Probe implements vfs.FS.
func (p *Process) Probe(dir string) (vfs.Abilities, error) {
	err := p.read("open", dir, func() error {
		_, err := p.lookUpDir(dir)
		return err
	})
	return vfs.Abilities{Allocate: err == nil}, err
}

// Protect implements vfs.FS.
func (p *Process) Protect(dir string) error {
	return p.inspect("chmod", dir, follow, func(at place, node *inode) { p.disk.edit(at.inum).mode = node.mode.Type() | 0o700 })
}

// Whereabouts implements vfs.FS. A directory has the same result in a Disk's clones.
func (p *Process) Whereabouts(dir string) (where string, _ error) {
	err := p.inspect("stat", dir, follow, func(at place, _ *inode) { where = fmt.Sprint(at.inum, " ", at.path()) })
	return where, err
}

// Refresh implements vfs.FS. It does nothing, because hosts cache no names.
func (*Process) Refresh(string) {}
