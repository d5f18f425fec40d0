package memory

import (
	"io/fs"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"testing/fstest"
)

const mib = 1 << 20

func files(texts map[string]string) fstest.MapFS {
	root := fstest.MapFS{"proc/meminfo": {Data: []byte("MemTotal: 99999 kB\nMemAvailable:    8192 kB\n")}}
	for name, text := range texts {
		root[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return root
}

func TestPools(t *testing.T) {
	const v1, v2 = "sys/fs/cgroup/memory/", "sys/fs/cgroup/"
	peers := []string{"/job/1", "/job/10", "/job2"}
	for name, c := range map[string]struct {
		files map[string]string
		want  []pool
	}{
		"no cgroups": {},
		"version 2, with a clean and a dirty cache": {map[string]string{
			"proc/self/cgroup": "0::/job/1\n", v2 + "job/1/memory.max": "max\n",
			v2 + "job/memory.max": "10000\n", v2 + "job/memory.current": "9000\n",
			v2 + "job/memory.stat": "file 8000\nshmem 5000\nfile_dirty 300\nfile_writeback 200\ninactive_file 2000\nactive_file 1000\n",
		}, []pool{{free: 3500, utmost: 4000, outsiders: 1}}},
		"a task that is throttled": {map[string]string{
			"proc/self/cgroup": "0::/job/1\n", v2 + "job/1/memory.max": "900\n",
			v2 + "job/1/memory.high": "500\n", v2 + "job/1/memory.current": "600\n",
		}, []pool{{free: -100, utmost: 300, outsiders: 2}}},
		"version 1 beside version 2": {map[string]string{
			"proc/self/cgroup": "3:cpu:/\n2:blkio,memory:/job\n0::/other\n", v1 + "memory.limit_in_bytes": "9223372036854771712\n",
			v1 + "job/memory.limit_in_bytes": "800\n", v1 + "job/memory.usage_in_bytes": "300\n",
			v1 + "job/memory.stat": "inactive_file 1\ntotal_inactive_file 100\ntotal_dirty 30\n",
		}, []pool{{free: 570, utmost: 600, outsiders: 1}}},
		"a container that sees its cgroup as the root": {map[string]string{
			"proc/self/cgroup": "2:memory:/docker/abc\n", v1 + "memory.limit_in_bytes": "800\n", v1 + "memory.usage_in_bytes": "300\n",
		}, []pool{{free: 500, utmost: 500}}},
	} {
		want := append([]pool{{free: 8 * mib, utmost: 8 * mib}}, c.want...)
		root := files(c.files)
		if got := readPools(root, cgroupOf(root, "self"), peers); !slices.Equal(got, want) {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
	if got := readPools(fstest.MapFS{}, cgroup{version2, "/"}, nil); got[0].free != 0 || got[0].utmost < 1<<50 {
		t.Errorf("without /proc, got %+v; want nothing to spare, and no save refused", got)
	}
}

func TestPeersRunTheSameProgram(t *testing.T) {
	root := files(map[string]string{"proc/7/cgroup": "0::/me\n", "proc/8/cgroup": "0::/peer\n", "proc/9/cgroup": "0::/shell\n"})
	for name, target := range map[string]string{"self": "7", "7/exe": "/solver", "8/exe": "/solver", "9/exe": "/bin/sh"} {
		root["proc/"+name] = &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte(target)}
	}
	if got := findPeers(root); !slices.Equal(got, []string{"/peer"}) {
		t.Errorf("got %q", got)
	}
}

func TestBudget(t *testing.T) {
	// All is in MiB. The margin is 4 for each rank.
	surveyed := account{ranks: 4, growth: 10 * mib, othersGrowth: 70 * mib}
	promising := surveyed
	promising.promised, promising.othersPromised = 100*mib, 300*mib
	for name, c := range map[string]struct {
		account                  account
		peers, outsiders, growth int
		node, rank, free         int64
	}{
		"alone":                        {account{ranks: 1}, 0, 0, 96, 700, 700, 800},
		"before any survey":            {account{ranks: 1}, 3, 0, 96, 100, 100, 200},
		"uneven heaps":                 {surveyed, 3, 0, 10, 704, 176, 200},
		"peers that cannot be seen":    {surveyed, 0, 0, 10, 704, 176, 200},
		"heaps raised since":           {surveyed, 3, 0, 110, 304, 76, 200},
		"as many strangers":            {surveyed, 7, 0, 10, 304, 76, 100},
		"promises":                     {promising, 3, 0, 10, 304, 76, 200},
		"a limit for each task":        {promising, 3, 3, 10, 686, 686, 800},
		"targets that exceed the pool": {surveyed, 3, 0, 210, -96, -24, 200},
	} {
		pools := []pool{{free: 1 << 40, utmost: 1 << 40}, {free: 800 * mib, utmost: 1600 * mib, outsiders: c.outsiders}}
		want := Budget{c.node * mib, c.rank * mib, c.free * mib, 2 * c.free * mib, c.node * mib}
		if c.node < 0 {
			want.Files = 400 * mib
		}
		if got := c.account.budget(pools, c.peers, int64(c.growth)*mib); got != want {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

func TestHeapGrowsToItsTarget(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(math.MaxInt64))
	state := make([]byte, 64*mib)
	defer runtime.KeepAlive(state)
	expect := func(when string, root fs.FS, least, most int64) {
		t.Helper()
		debug.FreeOSMemory()
		if got := readHeap(root).growth() / mib; got < least || got > most {
			t.Errorf("%s, the heap is to grow by %d MiB, want %d to %d", when, got, least, most)
		}
	}
	expect("before its pages are touched", files(map[string]string{"proc/self/status": "RssAnon:\t    1024 kB\n"}), 128, 144)
	for i := range state {
		state[i] = 1
	}
	expect("by default", os.DirFS("/"), 64, 80)
	debug.SetMemoryLimit(96 * mib)
	expect("under GOMEMLIMIT", os.DirFS("/"), 16, 40)
	debug.SetMemoryLimit(math.MaxInt64)
	debug.SetGCPercent(-1)
	expect("without a collector", os.DirFS("/"), 0, 0)
}

func TestPromiseIsReleasedOnce(t *testing.T) {
	release := Promise(1 << 60)
	if CheckPromises("/dev/shm") == nil {
		t.Error("an exabyte was promised")
	}
	release()
	release()
	if process.promised != 0 {
		t.Errorf("%d bytes are still promised", process.promised)
	}
}
