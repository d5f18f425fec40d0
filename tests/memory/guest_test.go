// Package memory_test runs jobs under real limits on memory. It makes cgroups, so
// it runs only in a user-mode Linux guest: go test ./tests/memory -guest.
package memory_test

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
)

var boot = flag.Bool("guest", false, "boot a user-mode Linux guest, and run the tests in it")

func TestMain(m *testing.M) {
	flag.Parse()
	if *boot && !inGuest() {
		os.Exit(runInGuest())
	}
	mpitest.Main(m)
}

func inGuest() bool {
	cpu, _ := os.ReadFile("/proc/cpuinfo")
	return bytes.Contains(cpu, []byte("User Mode Linux"))
}

// runInGuest runs this binary again with the same flags, and returns its exit code.
func runInGuest() int {
	self, err := os.Executable()
	if err == nil {
		cmd := exec.Command("../../scripts/guest.sh", append([]string{self}, os.Args[1:]...)...)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		err = cmd.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "in the guest:", err)
		return 1
	}
	return 0
}

const cgroups = "/sys/fs/cgroup"

// A cgroup is the directory of one.
type cgroup struct {
	r   *mpitest.Rank
	dir string
}

// join moves the caller to a cgroup, which it makes if need be. What the process
// holds so far stays charged to the old one, so limits need not allow for MPI.
func join(r *mpitest.Rank, name string) cgroup {
	if !inGuest() {
		r.Fatalf("cgroups are made only in a guest")
	}
	// A simulated node has a /sys of its own. Another of its ranks may be first.
	_ = syscall.Mount("cgroup2", cgroups, "cgroup2", 0, "")
	g := cgroup{r, filepath.Join(cgroups, name)}
	r.Check(os.MkdirAll(g.dir, 0o755))
	g.set("cgroup.procs", os.Getpid())
	return g
}

func (g cgroup) set(file string, value int) {
	g.r.Check(os.WriteFile(filepath.Join(g.dir, file), []byte(strconv.Itoa(value)), 0))
}

// get returns the number after a label in one of the group's files.
func (g cgroup) get(file, label string) (n int) {
	text, err := os.ReadFile(filepath.Join(g.dir, file))
	g.r.Check(err)
	_, rest, _ := strings.Cut("\n"+string(text), "\n"+label+" ")
	_, err = fmt.Sscan(rest, &n)
	g.r.Check(err)
	return n
}

// kills returns how many processes the guest has killed for memory.
func kills(t *testing.T) (n int) {
	text, err := os.ReadFile("/proc/vmstat")
	if err == nil {
		_, rest, _ := strings.Cut(string(text), "\noom_kill ")
		_, err = fmt.Sscan(rest, &n)
	}
	if err != nil {
		t.Fatal(err)
	}
	return n
}
