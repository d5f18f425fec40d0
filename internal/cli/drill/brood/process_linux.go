package brood

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// A process is an entry of /proc.
type process struct {
	pid, parent int
	name        string
	started     string // tells it from a later process with its id
	zombie      bool
}

func readProcess(pid int) (p process, ok bool) {
	// The line reads "pid (name) state parent ...", and a name may hold anything.
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	from, to := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	fields := strings.Fields(string(stat[to+1:]))
	const state, parent, started = 0, 1, 19
	if err != nil || from < 0 || to < from || len(fields) <= started {
		return p, false
	}
	p = process{pid: pid, name: string(stat[from+1 : to]), started: fields[started], zombie: fields[state] == "Z"}
	p.parent, err = strconv.Atoi(fields[parent])
	return p, err == nil
}

// descendants lists the processes below one, parents first.
func descendants(root int) []process {
	children := map[int][]process{}
	entries, _ := os.ReadDir("/proc") // The keeper was started through it.
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if p, ok := readProcess(pid); ok {
				children[p.parent] = append(children[p.parent], p)
			}
		}
	}
	list := children[root]
	for i := 0; i < len(list); i++ {
		list = append(list, children[list[i].pid]...)
	}
	return list
}

// handle returns a pidfd that can only ever mean p, or nil if p has ended.
func (p process) handle() *os.Process {
	handle, err := os.FindProcess(p.pid)
	if now, ok := readProcess(p.pid); err != nil || !ok || now.started != p.started {
		return nil
	}
	return handle
}

func (p process) signal(sig syscall.Signal) error {
	handle := p.handle()
	if handle == nil {
		return os.ErrProcessDone
	}
	defer func() { _ = handle.Release() }() // never fails on Linux
	return handle.Signal(sig)
}

// holds reports whether p has a file open.
func (p process) holds(file os.FileInfo) bool {
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.pid)) // fails only on a bad pattern
	return slices.ContainsFunc(links, func(link string) bool {
		info, err := os.Stat(link)
		return err == nil && os.SameFile(info, file)
	})
}

type role int

const (
	worker   role = iota // a rank, a shell, or anything else
	launcher             // what the user starts
	daemon               // what that starts on a node
)

var roles = map[string]role{
	"mpirun": launcher, "mpiexec": launcher, "orterun": launcher, "prterun": launcher, "prte": launcher,
	"mpiexec.hydra": launcher, "srun": launcher, "orted": daemon, "prted": daemon, "hydra_pmi_proxy": daemon,
}

// role goes by the executable, since a script that is called mpirun is only a shell.
func (p process) role() role {
	path, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", p.pid)) // A zombie has none.
	return roles[filepath.Base(path)]
}
