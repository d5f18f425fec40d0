// Package memory tells how much memory a job can take without being killed.
package memory

import (
	"io/fs"
	"math"
	"path"
	"strconv"
	"strings"
)

// Available returns how much more memory the job can use on this node: what the
// kernel can give, within the limits of the job's cgroups. The root is the file
// system from "/".
func Available(root fs.FS) int64 {
	available := number(root, "proc/meminfo", "MemAvailable:", 0) << 10
	groups, _ := fs.ReadFile(root, "proc/self/cgroup") // without cgroups there is no limit
	for line := range strings.Lines(string(groups)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 || fields[1] != "" && fields[1] != "memory" {
			continue
		}
		limit, usage, cache := "memory.max", "memory.current", "inactive_file "
		if fields[1] == "memory" { // version 1
			limit, usage, cache = "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file "
		}
		for group := path.Clean("/" + fields[2]); ; group = path.Dir(group) {
			dir := path.Join("sys/fs/cgroup", fields[1], group) + "/"
			used := number(root, dir+usage, "", 0) - number(root, dir+"memory.stat", cache, 0)
			available = min(available, number(root, dir+limit, "", math.MaxInt64)-max(used, 0))
			if group == "/" {
				break
			}
		}
	}
	return max(available, 0)
}

// number returns the number after label at the start of a line of a file.
func number(root fs.FS, name, label string, otherwise int64) int64 {
	data, _ := fs.ReadFile(root, name)
	for line := range strings.Lines(string(data)) {
		if rest, ok := strings.CutPrefix(line, label); ok {
			if n, err := strconv.ParseInt(strings.Trim(rest, " kB\n"), 10, 64); err == nil {
				return n
			}
		}
	}
	return otherwise
}
