package memfs

import (
	"path"
	"slices"
	"strings"
	"syscall"
)

// Linux's limits.
const (
	maxSymlinks   = 40
	maxNameLength = 255
)

// An entry is a name in a directory, and the inode that it leads to.
type entry struct {
	name string
	inum inum // noInode if the name does not exist
}

// A place is where a path leads.
type place struct {
	entry
	parents []entry // the directories that lead there, from the root down
}

func (at place) dir() inum {
	if len(at.parents) == 0 {
		return at.inum // the root is its own parent
	}
	return at.parents[len(at.parents)-1].inum
}

// path returns the absolute path of the place, which has no symbolic link.
func (at place) path() string {
	var names []string
	for _, parent := range at.parents {
		names = append(names, parent.name)
	}
	return path.Join(append(names, at.name)...)
}

// A linkPolicy says whether to follow a symbolic link at the end of a path.
type linkPolicy bool

const follow, noFollow linkPolicy = true, false

// resolve returns the place of a path, whose last name need not exist.
func (p *Process) resolve(name string, last linkPolicy) (place, error) {
	if name == "" {
		return place{}, syscall.ENOENT
	}
	d := p.disk
	trail := append(make([]entry, 0, 8), entry{"/", d.root(0, p.id.host)})
	for links := 0; name != ""; {
		var base string
		base, name, _ = strings.Cut(strings.TrimLeft(name, "/"), "/")
		if base == "" {
			break
		}
		dir := d.inodes[trail[len(trail)-1].inum]
		switch {
		case dir == nil:
			return place{}, syscall.ENOENT
		case !dir.mode.IsDir():
			return place{}, syscall.ENOTDIR
		case len(base) > maxNameLength:
			return place{}, syscall.ENAMETOOLONG
		}
		n := dir.now.entries[base]
		switch node := d.inodes[n]; {
		case base == ".":
		case base == "..":
			trail = trail[:max(len(trail)-1, 1)]
		case node != nil && node.covered != 0:
			trail = append(trail, entry{base, d.root(node.covered, p.id.host)})
		case node == nil || node.target == "" || last == noFollow && name == "":
			trail = append(trail, entry{base, n})
		case links == maxSymlinks:
			return place{}, syscall.ELOOP
		default:
			links++
			name = node.target + "/" + name
			if path.IsAbs(node.target) {
				trail = trail[:1]
			}
		}
	}
	return place{trail[len(trail)-1], trail[:len(trail)-1]}, nil
}

// lookUp is resolve for a path that must exist.
func (p *Process) lookUp(name string, last linkPolicy) (place, error) {
	at, err := p.resolve(name, last)
	if err == nil && at.inum == noInode {
		err = syscall.ENOENT
	}
	return at, err
}

// lookUpDir is resolve for a path that must lead to a directory.
func (p *Process) lookUpDir(name string) (place, error) {
	at, err := p.lookUp(name, follow)
	if err == nil && !p.disk.inodes[at.inum].mode.IsDir() {
		err = syscall.ENOTDIR
	}
	return at, err
}

// vacancy is resolve for a path that must not exist.
func (p *Process) vacancy(name string) (place, error) {
	at, err := p.resolve(name, noFollow)
	if err == nil && at.inum != noInode {
		err = syscall.EEXIST
	}
	return at, err
}

// inside reports whether the place lies under a directory.
func (at place) inside(dir inum) bool {
	return slices.ContainsFunc(at.parents, func(e entry) bool { return e.inum == dir })
}

// isMountPoint reports whether a place that exists is the root of a volume.
func (d *Disk) isMountPoint(at place) bool { return d.roots[d.inodes[at.inum].mount] == at.inum }
