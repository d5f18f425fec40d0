package mpitest

import (
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestMain(m *testing.M) { Main(m) }

// A view is what a rank sees of its surroundings.
type view struct {
	Size     int
	NodeSize int
	Host     string
	ShmBytes int64
	Env      string
}

var look = Define("look", func(r *Rank, variable string) {
	host, err := os.Hostname()
	r.Check(err)
	var shm syscall.Statfs_t
	r.Check(syscall.Statfs("/dev/shm", &shm))
	node, err := r.World.SplitNode()
	r.Check(err)
	r.Report(view{r.World.Size(), node.Size(), host, int64(shm.Blocks) * shm.Bsize, os.Getenv(variable)})
})

func TestPlacement(t *testing.T) {
	NeedNodes(t)
	hydra, err := launcherIsHydra()
	check(t, err)
	uneven := "n1 n2 n3 n1 n3 n1"
	if hydra {
		uneven = "n1 n1 n1 n2 n3 n3"
	}
	for want, c := range map[string]Cluster{
		"head head head":   {Ranks: 3},
		"n1 n1 n2 n3 n3":   {Nodes: []int{2, 1, 2}},
		"n1 n2 n1 n2 n1":   {Nodes: []int{3, 2}, RoundRobin: true},
		uneven:             {Nodes: []int{3, 1, 2}, RoundRobin: true},
		"zeta alpha alpha": {Nodes: []int{1, 2}, Hosts: []string{"zeta", "alpha"}, PlainInit: true},
	} {
		t.Run(want, func(t *testing.T) {
			c.Shm = "48m"
			var hosts []string
			for rank, v := range Reports[view](t, look.Run(t, c, "")) {
				hosts = append(hosts, v.Host)
				if here := strings.Count(want, v.Host); v.Size != c.Size() || v.NodeSize != here || v.ShmBytes != 48<<20 {
					t.Errorf("rank %d sees %+v, want %d of %d ranks on its node, and 48 MiB", rank, v, here, c.Size())
				}
			}
			if got := strings.Join(hosts, " "); got != want {
				t.Errorf("ranks ran on %s", got)
			}
		})
	}
}

// A broken script must not pass for a machine without namespaces.
func TestNodesWhereAllowed(t *testing.T) {
	allowed := exec.Command("unshare", "-rnmpf", "--mount-proc", "sh", "-c", "mount -t sysfs sysfs /sys && ip link add type veth")
	if allowed.Run() != nil || os.Getenv("MPITEST_NAMESPACES") == "off" {
		t.Skip("namespaces are not allowed here")
	}
	check(t, probeNamespaces())
}

func TestWithoutNamespaces(t *testing.T) {
	probe := probeNamespaces
	t.Cleanup(func() { probeNamespaces = probe })
	probeNamespaces = func() error { return syscall.EPERM }
	views := Reports[view](t, look.Run(t, Cluster{Nodes: []int{3, 1}}, "CKPT_GROUP_SIZE"))
	if v := views[3]; v.Size != 4 || v.Env != "2" {
		t.Errorf("got %+v, want 4 ranks in groups of 2", v)
	}
}

func TestEnvironment(t *testing.T) {
	t.Setenv("CKPT_KEEP", "7")
	for want, env := range map[string][]string{"": nil, "a b'$c": {"CKPT_KEEP=a b'$c"}} {
		views := Reports[view](t, look.Run(t, Cluster{Nodes: []int{1}, Env: env}, "CKPT_KEEP"))
		if views[0].Env != want {
			t.Errorf("CKPT_KEEP is %q, want %q", views[0].Env, want)
		}
	}
}

var mark = Define("mark", func(r *Rank, path string) {
	if got := os.Getenv(DiskEnv); got != path {
		r.Fatalf("the disk is at %s, want %s", got, path)
	}
	r.Check(os.WriteFile(filepath.Join(path, "mark"), fmt.Append(nil, r.World.Rank()), 0o600))
})

func TestDisks(t *testing.T) {
	c := Cluster{Nodes: []int{1, 1}, Disks: filepath.Join(t.TempDir(), "my disks")}
	mark.Run(t, c, c.DiskPath())
	for node, want := range map[string]string{"n1": "0", "n2": "1"} {
		if got, err := os.ReadFile(filepath.Join(c.Disks, node, "mark")); string(got) != want {
			t.Errorf("%s holds %q (%v), want %q", node, got, err, want)
		}
	}
}

var fsType = Define("fsType", func(r *Rank, path string) {
	var fs syscall.Statfs_t
	r.Check(syscall.Statfs(path, &fs))
	r.Report(fs.Type)
})

func TestGluster(t *testing.T) {
	c := Cluster{Nodes: []int{1, 1}, Gluster: t.TempDir()}
	for rank, got := range Reports[int64](t, fsType.Run(t, c, c.GlusterPath())) {
		if got != unix.FUSE_SUPER_MAGIC {
			t.Errorf("rank %d sees a file system of type %#x, want FUSE", rank, got)
		}
	}
}

var misbehave = Define("misbehave", func(r *Rank, how string) {
	if r.World.Rank() == 1 {
		switch how {
		case "error":
			r.Errorf("wrong %d", 42)
		case "fatal":
			r.Check(os.ErrClosed)
		case "panic":
			panic("boom")
		}
	}
	r.Check(r.World.Barrier())
})

func TestFailures(t *testing.T) {
	for how, want := range map[string]string{
		"error": `rank 1: mpitest_test.go:\d+: wrong 42`,
		"fatal": `rank 1: mpitest_test.go:\d+: file already closed`,
		"panic": `rank 1: panic: boom`,
	} {
		t.Run(how, func(t *testing.T) {
			_, err := misbehave.Start(t, Cluster{Ranks: 2}, how).Wait()
			if err == nil || !regexp.MustCompile(want).MatchString(err.Error()) {
				t.Errorf("got error %v, want %s", err, want)
			}
		})
	}
}

var listen = Define("listen", func(r *Rank, _ struct{}) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR2)
	r.Check(r.World.Barrier())
	if r.World.Rank() == 0 {
		r.Logf("listening")
	}
	for range signals {
		r.Report("signalled")
		r.Logf("heard")
	}
})

func TestSignals(t *testing.T) {
	job := listen.Start(t, Cluster{Nodes: []int{1, 2}}, struct{}{})
	job.WaitLine("listening")
	job.Signal(2, syscall.SIGUSR2)
	job.WaitLine("heard")
	job.SignalAll(syscall.SIGUSR2)
	for range 3 {
		job.WaitLine("heard")
	}
	job.Signal(1, syscall.SIGKILL)
	result, err := job.Wait()
	if err == nil {
		t.Error("the job survived the death of a rank")
	}
	for rank, want := range []int{1, 1, 2} {
		if got := len(ReportsOf[string](t, result, rank)); got != want {
			t.Errorf("rank %d heard %d signals, want %d", rank, got, want)
		}
	}
}

func TestKill(t *testing.T) {
	job := listen.Start(t, Cluster{Nodes: []int{1, 1}}, struct{}{})
	job.WaitLine("listening")
	pids := job.processes()
	job.Kill()
	if _, err := job.Wait(); err == nil {
		t.Error("a killed job succeeded")
	}
	for _, pid := range pids {
		if cmdline, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); len(cmdline) > 0 {
			t.Errorf("%q is still running", cmdline)
		}
	}
}

func TestTimeout(t *testing.T) {
	job := listen.Start(t, Cluster{Ranks: 2, Timeout: 300 * time.Millisecond}, struct{}{})
	if _, err := job.wait(); err == nil || !job.timedOut.Load() {
		t.Errorf("a job that never ends returned %v without timing out", err)
	}
}

func TestCommand(t *testing.T) {
	hello := Build(t, "./testdata/hello")
	if again := Build(t, "./testdata/hello"); again != hello {
		t.Errorf("built twice: %s and %s", hello, again)
	}
	built, err := buildinfo.ReadFile(hello)
	check(t, err)
	own, _ := debug.ReadBuildInfo()
	if got, want := buildFlags(built), buildFlags(own); !slices.Equal(got, want) {
		t.Errorf("built with %q, want %q", got, want)
	}
	got := slices.Sorted(strings.Lines(Command(t, Cluster{Nodes: []int{1, 1}}, hello, "a b").Run().Stdout))
	if want := []string{"0 of 2 [\"a b\"]\n", "1 of 2 [\"a b\"]\n"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
