package mpitest

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Signal sends sig to one rank. It fails the test unless that rank is running,
// so wait for a line of output first.
func (j *Job) Signal(rank int, sig syscall.Signal) {
	j.t.Helper()
	check(j.t, syscall.Kill(j.PID(rank), sig))
}

// SignalAll sends sig to every rank that is running, as a scheduler would.
func (j *Job) SignalAll(sig syscall.Signal) {
	for _, pid := range j.rankPIDs() {
		_ = syscall.Kill(pid, sig) // signalling one rank may already have ended the next
	}
}

// Kill ends the ranks and the launcher with SIGKILL, if they still run. So that
// the next job does not meet their locks, it waits for them to die, unless a
// stalled disk holds them for seconds.
func (j *Job) Kill() {
	pids := j.processes()
	for _, pid := range pids {
		_ = syscall.Kill(pid, syscall.SIGKILL) // it may have died with its parent
	}
	deadline := time.Now().Add(5 * time.Second)
	for slices.ContainsFunc(pids, alive) && time.Now().Before(deadline) {
		time.Sleep(time.Millisecond)
	}
}

// alive reports whether a process has a thread left that is not a zombie.
func alive(pid int) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	zombie := bytes.Contains(status, []byte("State:\tZ")) && bytes.Contains(status, []byte("Threads:\t1\n"))
	return err == nil && !zombie
}

// PID returns a running rank's process id, as the test sees it.
func (j *Job) PID(rank int) int {
	j.t.Helper()
	pid, ok := j.rankPIDs()[rank]
	if !ok {
		j.t.Fatalf("rank %d is not running\noutput:\n%s", rank, j.output.String())
	}
	return pid
}

// rankPIDs finds ranks by the variable that the launcher gave them, since the
// ids that they know themselves are those of another namespace.
func (j *Job) rankPIDs() map[int]int {
	pids := map[int]int{}
	for _, pid := range j.processes() {
		environ, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid)) // empty once it has ended
		for variable := range strings.SplitSeq(string(environ), "\x00") {
			name, value, _ := strings.Cut(variable, "=")
			if name != "OMPI_COMM_WORLD_RANK" && name != "PMI_RANK" {
				continue
			}
			// A rank's children inherit the variable, but come later.
			if rank, err := strconv.Atoi(value); err == nil && pids[rank] == 0 {
				pids[rank] = pid
			}
		}
	}
	return pids
}

// processes lists the job's first process and its descendants, parents first.
func (j *Job) processes() []int {
	if j.ended() {
		return nil
	}
	children := map[int][]int{}
	stats, _ := filepath.Glob("/proc/[0-9]*/stat") // fails only on a bad pattern
	for _, name := range stats {
		stat, err := os.ReadFile(name)
		if err != nil {
			continue // it has ended
		}
		// The line reads "pid (name) state parent ...", and a name may hold anything.
		var pid, parent int
		var state string
		fields := filepath.Base(filepath.Dir(name)) + string(stat[bytes.LastIndexByte(stat, ')')+1:])
		if _, err := fmt.Sscan(fields, &pid, &state, &parent); err == nil {
			children[parent] = append(children[parent], pid)
		}
	}
	pids := []int{j.pid}
	for i := 0; i < len(pids); i++ {
		pids = append(pids, children[pids[i]]...)
	}
	return pids
}
