package mpitest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// DiskEnv names the variable that tells a rank the path of its node's private disk.
const DiskEnv = "CLUSTER_DISK"

// A Cluster says where and how a job runs. Set either Ranks or Nodes.
//
// Where namespaces are not allowed, Nodes becomes one node with several
// leaders, and a test that sets Shm, Disks, Hosts or Gluster is skipped.
type Cluster struct {
	Ranks int      // ranks on a single node
	Nodes []int    // ranks on each node
	Hosts []string // the nodes' host names; n1, n2, ... by default
	Shm   string   // size of each /dev/shm, such as "64m"

	// RoundRobin deals ranks to the nodes in turn, not node by node. MPICH can do
	// so only for counts such as {2, 2, 2} or {3, 2, 2}, and ignores it otherwise.
	RoundRobin bool

	// Disks is a directory whose subdirectories n1, n2, ... are the nodes'
	// private disks. They stay after the job. Each node sees its own at DiskPath.
	Disks string

	// Gluster is a directory that stores a GlusterFS volume, which each node
	// mounts at GlusterPath. It adds seconds to the job, and the test is
	// skipped with -short, or without root or GlusterFS.
	Gluster string

	// NFS is a directory that stores an NFS export, which each node mounts at
	// NFSPath. The test is skipped outside scripts/guest.sh.
	NFS string

	Env       []string      // NAME=value; the user's own CKPT_ variables never reach a job
	Timeout   time.Duration // the job is killed and the test fails after it; 2 minutes by default
	PlainInit bool          // start MPI by a foreign binding's MPI_Init, at MPI_THREAD_SINGLE
}

// Size returns the number of ranks.
func (c Cluster) Size() int {
	size := c.Ranks
	for _, ranks := range c.Nodes {
		size += ranks
	}
	return size
}

// DiskPath returns the path at which every node sees its private disk.
func (c Cluster) DiskPath() string { return filepath.Join(c.Disks, "local") }

// GlusterPath returns the path at which every node mounts the GlusterFS volume.
func (c Cluster) GlusterPath() string { return filepath.Join(c.Gluster, "mnt") }

// NFSPath returns the path at which every node mounts the NFS export with a
// version of the protocol: "3" or "4.2".
func (c Cluster) NFSPath(version string) string { return filepath.Join(c.NFS, "mnt", version) }

// NeedNodes skips the test where jobs cannot have nodes of their own.
func NeedNodes(t testing.TB) {
	t.Helper()
	if err := probeNamespaces(); err != nil {
		t.Skipf("needs nodes in namespaces: %v", err)
	}
}

func needGluster(t testing.TB) {
	t.Helper()
	Slow(t)
	for _, path := range []string{"/usr/sbin/glusterd", "/dev/fuse"} {
		if _, err := os.Stat(path); err != nil {
			t.Skipf("needs GlusterFS (scripts/deps.sh gluster): %v", err)
		}
	}
	if os.Geteuid() != 0 {
		t.Skip("GlusterFS needs root")
	}
}

var probeNamespaces = sync.OnceValue(func() error {
	if os.Getenv("MPITEST_NAMESPACES") == "off" {
		return errors.New("MPITEST_NAMESPACES is off")
	}
	// The cluster's own /run and /dev/shm must hide neither the checkout nor $TMPDIR.
	out, err := exec.Command(filepath.Join(scripts, "cluster.sh"), "--nodes", "1", "ls", "-d", scripts, binDir).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w: %s", err, bytes.TrimSpace(out))
	}
	return nil
})

// launcherIsHydra tells MPICH's launcher from Open MPI's.
var launcherIsHydra = sync.OnceValues(func() (bool, error) {
	out, err := exec.Command(filepath.Join(scripts, "mpirun.sh"), "--version").CombinedOutput()
	if err != nil {
		return false, fmt.Errorf("no working MPI launcher (make test installs one): %w: %s", err, out)
	}
	return bytes.Contains(out, []byte("HYDRA")), nil
})

func (c Cluster) validate() error {
	switch {
	case c.Ranks < 0 || (c.Ranks == 0) == (len(c.Nodes) == 0):
		return errors.New("a Cluster needs either Ranks or Nodes")
	case len(c.Nodes) > 0 && slices.Min(c.Nodes) < 1:
		return fmt.Errorf("every node needs a rank, not %v", c.Nodes)
	case len(c.Hosts) > 0 && len(c.Hosts) != max(len(c.Nodes), 1):
		return fmt.Errorf("%d host names for %d nodes", len(c.Hosts), max(len(c.Nodes), 1))
	}
	return nil
}

// command returns the command that runs argv on the cluster.
func (c Cluster) command(t testing.TB, argv []string) *exec.Cmd {
	t.Helper()
	check(t, c.validate())
	hydra, err := launcherIsHydra()
	check(t, err)
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "CKPT_") })

	if c.NFS != "" && os.Getenv("GUEST_DIR") == "" {
		t.Skip("NFS needs the guest (make test-nfs)")
	}
	needsNode := c.Disks != "" || c.Gluster != "" || c.NFS != "" || len(c.Hosts) > 0
	if needsNode || c.Shm != "" {
		NeedNodes(t)
	}
	if c.Gluster != "" {
		needGluster(t)
	}
	if needsNode && c.Ranks > 0 {
		c.Ranks, c.Nodes = 0, []int{c.Ranks}
	}
	var sandbox []string
	if probeNamespaces() == nil {
		sandbox = c.sandboxArgs(hydra)
	} else if nodes := len(c.Nodes); nodes > 0 {
		c.Ranks, c.Nodes = c.Size(), nil
		env = append(env, fmt.Sprintf("CKPT_GROUP_SIZE=%d", (c.Ranks+nodes-1)/nodes))
	}
	argv = slices.Concat(sandbox, c.launcherArgs(hydra), argv)
	cmd := exec.Command(argv[0], argv[1:]...)
	// Later settings win. By default the race detector sleeps for a second at exit.
	cmd.Env = slices.Concat([]string{"GORACE=atexit_sleep_ms=0"}, env, c.Env)
	return cmd
}

// Launcher returns the words that start a job on one node, for a test of a tool that launches jobs
// itself. Ranks may be that tool's placeholder. The tool must end the job, and give it a timeout.
func Launcher(t testing.TB, ranks string) (argv []string) {
	t.Helper()
	hydra, err := launcherIsHydra()
	check(t, err)
	if probeNamespaces() == nil {
		argv = Cluster{}.sandboxArgs(hydra)
	}
	return append(argv, filepath.Join(scripts, "mpirun.sh"), "-n", ranks)
}

func (c Cluster) hosts() []string {
	hosts := slices.Clone(c.Hosts)
	for len(hosts) < len(c.Nodes) {
		hosts = append(hosts, fmt.Sprintf("n%d", len(hosts)+1))
	}
	return hosts
}

func (c Cluster) sandboxArgs(hydra bool) []string {
	args := []string{filepath.Join(scripts, "cluster.sh")}
	option := func(name, value string) {
		if value != "" {
			args = append(args, name, value)
		}
	}
	option("--hosts", strings.Join(c.hosts(), ","))
	option("--shm", c.Shm)
	option("--disks", c.Disks)
	option("--gluster", c.Gluster)
	option("--nfs", c.NFS)
	if hydra {
		args = append(args, "--one-network")
	}
	return args
}

func (c Cluster) launcherArgs(hydra bool) []string {
	args := []string{filepath.Join(scripts, "mpirun.sh"), "-n", strconv.Itoa(c.Size())}
	if len(c.Nodes) == 0 {
		return args
	}
	switch {
	case hydra && c.RoundRobin && c.dealsEvenly():
		return append(args, "-hosts", strings.Join(c.hosts(), ","))
	case hydra:
		return append(args, "-hosts", c.slots())
	case c.RoundRobin:
		return append(args, "-H", c.slots(), "--map-by", "node")
	default:
		return append(args, "-H", c.slots(), "--map-by", "slot")
	}
}

// dealsEvenly reports whether dealing ranks to all nodes in turn gives each its
// count. Hydra cannot pass over a full node, and takes a host that is listed
// twice for two nodes.
func (c Cluster) dealsEvenly() bool {
	dealt := make([]int, len(c.Nodes))
	for rank := range c.Size() {
		dealt[rank%len(dealt)]++
	}
	return slices.Equal(dealt, c.Nodes)
}

func (c Cluster) slots() string {
	slots := c.hosts()
	for node, ranks := range c.Nodes {
		slots[node] += ":" + strconv.Itoa(ranks)
	}
	return strings.Join(slots, ",")
}

func (c Cluster) timeout() time.Duration { return cmp.Or(c.Timeout, 2*time.Minute) }
