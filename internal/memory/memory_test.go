package memory

import (
	"testing"
	"testing/fstest"
)

func TestAvailableHonoursCgroups(t *testing.T) {
	for want, files := range map[int64]map[string]string{
		8 << 20: {},
		3000: {
			"proc/self/cgroup": "0::/job/step\n", "sys/fs/cgroup/job/step/memory.max": "max\n",
			"sys/fs/cgroup/job/memory.max": "10000\n", "sys/fs/cgroup/job/memory.current": "9000\n",
			"sys/fs/cgroup/job/memory.stat": "anon 1\ninactive_file 2000\n",
		},
		500: {
			"proc/self/cgroup": "3:cpu:/\n2:memory:/job\n",
			"sys/fs/cgroup/memory/job/memory.limit_in_bytes": "800\n", "sys/fs/cgroup/memory/job/memory.usage_in_bytes": "300\n",
		},
	} {
		root := fstest.MapFS{"proc/meminfo": {Data: []byte("MemTotal: 99999 kB\nMemAvailable:    8192 kB\n")}}
		for name, text := range files {
			root[name] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := Available(root); got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	}
}
