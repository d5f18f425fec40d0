package doctor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/team/mpiteam"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

func TestMain(m *testing.M) { mpitest.Main(m) }

// hanging is a file system whose server has gone.
type hanging struct{ vfs.OS }

func (hanging) Mkdir(string) error { select {} }

func has(r *Report, level Level, check, text string, hosts ...string) bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool {
		return f.Level == level && f.Check == check && strings.Contains(f.Text, text) && slices.Equal(f.Hosts, hosts)
	})
}

var examine = mpitest.Define("doctor", func(r *mpitest.Rank, root string) {
	all, err := mpiteam.New(r.World)
	r.Check(err)
	host, _ := os.Hostname()
	rank, disk, dir := r.World.Rank(), os.Getenv(mpitest.DiskEnv), filepath.Join(root, "store")
	r.Check(os.MkdirAll(dir, 0o777))
	// expect runs the doctor after a change, and checks its verdict and one finding.
	expect := func(change func(*Config), exclude string, level Level, check, text string, hosts ...string) {
		r.Helper()
		c := Config{FS: vfs.OS{}, Dir: dir, Tiers: []string{"$" + mpitest.DiskEnv}, Probe: 64 << 10, Timeout: time.Minute, MPI: "MPICH Version: 4.0.2", Threaded: true}
		change(&c)
		r.Check(r.World.Barrier())
		report, err := Run(all, c)
		r.Check(err)
		if report.Exclude != exclude || report.OK != (level != Failure) || len(report.Nodes) != 3 || !has(report, level, check, text, hosts...) {
			r.Errorf("want a %s of %s on %v that says %q, and %q excluded:\n%v", level, check, hosts, text, exclude, report)
		}
		for _, place := range []string{dir, disk} {
			if left, _ := filepath.Glob(filepath.Join(place, "ckbench-*")); len(left) > 0 {
				r.Errorf("left behind: %v", left)
			}
		}
		r.Check(r.World.Barrier())
	}
	// mounted hides a directory of one node under a file system in memory.
	mounted := func(on, place, options string, body func()) {
		if host == on && rank != 1 {
			r.Check(syscall.Mount("tmpfs", place, "tmpfs", 0, options))
			defer func() { r.Check(syscall.Unmount(place, syscall.MNT_DETACH)) }()
		}
		body()
	}
	same := func(*Config) {}

	expect(same, "", Note, "mpi", "SIGUSR2")
	expect(func(c *Config) { c.Threaded = false }, "", Warning, "threads", "MULTIPLE", "n1", "n2", "n3")
	expect(func(c *Config) { c.Dir = disk }, "", Failure, "common", "not common")
	for _, bad := range []string{"n1", "n3"} {
		mounted(bad, dir, "", func() { expect(same, bad, Failure, "common", "most nodes", bad) })
	}
	mounted("n2", root, "", func() { expect(same, "n2", Failure, "directory", "not mounted", "n2") })
	mounted("n2", disk, "size=16k", func() { expect(same, "n2", Failure, "write", "no space", "n2") })
	mounted("n3", disk, "size=1m", func() { expect(func(c *Config) { c.Size = 1 << 20 }, "n3", Failure, "space", "needs 2.0 MiB", "n3") })
	mounted("n3", disk, "size=1p", func() {
		expect(func(c *Config) {
			if host == "n3" {
				c.Size = 1 << 45
			}
		}, "n3", Failure, "space", "lies in memory", "n3")
	})
	mounted("n3", "/dev/shm", "size=1m", func() { expect(same, "n3", Failure, "shared memory", "1.0 MiB free", "n3") })
	expect(func(c *Config) { c.Size = 1 << 55 }, "n1,n2,n3", Failure, "space", dir)
	expect(func(c *Config) { c.Tiers = []string{"$NO_SUCH/x"} }, "n1,n2,n3", Failure, "directory", "not set", "n1", "n2", "n3")
	expect(func(c *Config) {
		if host == "n2" {
			c.FS, c.Timeout = hanging{}, 100*time.Millisecond
		}
	}, "n2", Failure, "directory", dir+" gave no answer", "n2")

	id, pieces := strings.Repeat("A", 26), func(id string) string { return filepath.Join(disk, fmt.Sprintf("ckpt-%d-%s", os.Getuid(), id)) }
	if host == "n2" {
		r.Check(errors.Join(os.Mkdir(filepath.Join(dir, "ckpt-00000007.partial"), 0o777), os.WriteFile(filepath.Join(dir, "ckpt.id"), []byte(id), 0o666)))
		r.Check(errors.Join(os.Mkdir(pieces("OTHER"), 0o777), os.WriteFile(filepath.Join(pieces("OTHER"), "piece"), []byte("abc"), 0o666)))
	}
	expect(same, "", Warning, "leftovers", "ckpt-00000007.partial")
	if host == "n3" {
		r.Check(errors.Join(os.Mkdir(pieces(id), 0o777), os.WriteFile(filepath.Join(pieces(id), "piece"), []byte("abc"), 0o666)))
	}
	expect(same, "", Warning, "leftovers", "OTHER (3 B)", "n2")
	report, err := Run(all, Config{FS: vfs.OS{}, Dir: dir, Tiers: []string{disk}, Probe: 1, Timeout: time.Minute})
	r.Check(err)
	if strings.Contains(report.String(), id) {
		r.Errorf("the store's own pieces are called leftovers:\n%v", report)
	}
})

func TestNamesTheBadNode(t *testing.T) {
	examine.Run(t, mpitest.Cluster{Nodes: []int{2, 1, 1}, Disks: t.TempDir()}, t.TempDir())
}

func TestOutliers(t *testing.T) {
	for _, c := range []struct {
		speeds []float64 // 0 was not measured
		factor float64
		want   string
	}{
		{[]float64{100, 90, 24, 110}, 4, "n2"},
		{[]float64{100, 90, 26, 110}, 4, ""},
		{[]float64{1, 1, 100, 100}, 4, "n0,n1"},
		{[]float64{100, 100, 10000}, 4, ""},
		{[]float64{100, 1, 0}, 4, ""},
		{[]float64{100, 100, 0, 100}, 4, ""},
		{[]float64{100, 100, 1}, 0, ""},
	} {
		var nodes []Node
		for i, speed := range c.speeds {
			nodes = append(nodes, Node{Host: fmt.Sprintf("n%d.example", i)})
			if speed > 0 {
				nodes[i].Speeds = map[string]float64{"/d": speed}
			}
		}
		r := newReport(nodes, outliers(nodes, c.factor))
		if r.Exclude != c.want || c.want != "" && !strings.HasSuffix(r.String(), "\n--exclude="+c.want+"\n") {
			t.Errorf("%v at %v: want %q in\n%v", c.speeds, c.factor, c.want, r)
		}
	}
}

func TestKnownFaults(t *testing.T) {
	for library, sieves := range map[string]bool{
		"Open MPI v4.1.4": true, "Open MPI v4.1.7": false, "Open MPI v5.0.5": true, "Open MPI v5.0.10": false, "MPICH Version: 4.0.2": false, "": false,
	} {
		if got := has(&Report{Findings: knownFaults(library)}, Note, "mpi", "datasieving"); got != sieves {
			t.Errorf("%q: got %v", library, got)
		}
	}
}
