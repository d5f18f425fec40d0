package memory

import (
	"io/fs"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
)

// A pool is an amount of memory with a limit of its own: that of the node, or of a cgroup.
type pool struct {
	// free is how much can be taken at once. utmost is how much can be taken before the kernel
	// kills a process, although the kernel may first have to write dirty pages or throttle the
	// job.
	free, utmost int64
	// outsiders is the number of peers that do not use this pool.
	outsiders int
}

// A cgroup is a process's place in the hierarchy that accounts for memory.
type cgroup struct {
	*hierarchy
	path string
}

// A hierarchy names the files of one version of cgroups, and the lines of memory.stat.
type hierarchy struct {
	mount, usage, hardLimit, softLimit string
	cache, dirty                       []string
}

var (
	version1 = &hierarchy{
		mount: "sys/fs/cgroup/memory", usage: "memory.usage_in_bytes", hardLimit: "memory.limit_in_bytes",
		cache: []string{"total_active_file ", "total_inactive_file "}, dirty: []string{"total_dirty ", "total_writeback "},
	}
	version2 = &hierarchy{
		mount: "sys/fs/cgroup", usage: "memory.current", hardLimit: "memory.max", softLimit: "memory.high",
		cache: []string{"active_file ", "inactive_file ", "slab_reclaimable "}, dirty: []string{"file_dirty ", "file_writeback "},
	}
)

// cgroupOf returns the cgroup of a process. Here and in the functions below, root is the file
// system rooted at "/", which tests replace.
func cgroupOf(root fs.FS, process string) cgroup {
	group := cgroup{version2, "/"}
	for line := range strings.Lines(string(read(root, "proc", process, "cgroup"))) {
		switch fields := strings.SplitN(strings.TrimSpace(line), ":", 3); {
		case len(fields) < 3:
		case slices.Contains(strings.Split(fields[1], ","), "memory"):
			return cgroup{version1, path.Clean("/" + fields[2])}
		case fields[1] == "":
			group.path = path.Clean("/" + fields[2])
		}
	}
	return group
}

// findPeers returns the cgroups of the node's other processes that run the same
// program. They may be ranks that share no store with the caller, and yet take
// memory at the same moment.
func findPeers(root fs.FS) (peers []string) {
	self, _ := fs.ReadLink(root, "proc/self")
	program, err := fs.ReadLink(root, "proc/self/exe")
	if err != nil {
		return nil
	}
	processes, _ := fs.ReadDir(root, "proc")
	for _, p := range processes {
		if _, err := strconv.Atoi(p.Name()); err != nil || p.Name() == self {
			continue
		}
		if other, _ := fs.ReadLink(root, path.Join("proc", p.Name(), "exe")); other == program {
			peers = append(peers, cgroupOf(root, p.Name()).path)
		}
	}
	return peers
}

// readPools returns the node's pool, and a pool for g and for each of its ancestors that has a
// memory limit.
func readPools(root fs.FS, g cgroup, peers []string) []pool {
	const unlimited = math.MaxInt64 >> 10 // In cgroup v1, a number above this means that there is no limit.
	node := read(root, "proc/meminfo")
	pools := []pool{{free: node.number("MemAvailable:", 0) << 10, utmost: node.number("MemAvailable:", unlimited>>10) << 10}}
	for ; ; g.path = path.Dir(g.path) {
		hard := read(root, g.mount, g.path, g.hardLimit).number("", unlimited)
		if soft := min(hard, read(root, g.mount, g.path, g.softLimit).number("", unlimited)); soft < unlimited {
			stat := read(root, g.mount, g.path, "memory.stat")
			used := max(read(root, g.mount, g.path, g.usage).number("", 0)-stat.sum(g.cache), 0)
			p := pool{free: soft - used - stat.sum(g.dirty), utmost: hard - used}
			for _, peer := range peers {
				if g.path != "/" && !strings.HasPrefix(peer+"/", g.path+"/") {
					p.outsiders++
				}
			}
			pools = append(pools, p)
		}
		if g.path == "/" {
			return pools
		}
	}
}

// A report is the text of one of the kernel's files.
type report string

// read returns the text of a file, or an empty report if this system lacks the file.
func read(root fs.FS, elements ...string) report {
	data, _ := fs.ReadFile(root, path.Join(elements...))
	return report(data)
}

// number returns the number that follows label at the start of a line, or otherwise if there is
// none.
func (r report) number(label string, otherwise int64) int64 {
	for line := range strings.Lines(string(r)) {
		if rest, ok := strings.CutPrefix(line, label); ok {
			if n, err := strconv.ParseInt(strings.Trim(rest, " \tkB\n"), 10, 64); err == nil {
				return n
			}
		}
	}
	return otherwise
}

func (r report) sum(labels []string) (n int64) {
	for _, label := range labels {
		n += r.number(label, 0)
	}
	return n
}
