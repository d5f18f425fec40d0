package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/mpi"
	_ "github.com/ckpt-go/ckpt/shared/hdf5"
)

func TestMain(m *testing.M) { mpitest.Main(m) }

const cells, steps, every = 200_003, 50, 10

// undisturbed returns the last line of a run, computed without MPI or checkpoints.
func undisturbed() string {
	ring := make([]uint64, cells)
	for i := range ring {
		ring[i] = uint64(i + 1)
	}
	for range steps {
		before := ring[cells-1]
		for i, cell := range ring {
			ring[i], before = mix(cell, before), cell
		}
	}
	var sum uint64
	for i, cell := range ring {
		sum += cell * uint64(2*i+1)
	}
	return fmt.Sprintf("step %d checksum %016x", steps, sum)
}

// A death comes after a step or, if Step is 0, when the rank Killer is about to
// write data of the third checkpoint.
type death struct{ Victim, Killer, Step int }

type scenario struct {
	Dir        string
	Background bool
	Deaths     []death
}

// A trapFS springs a trap before each write to the data of the third checkpoint.
type trapFS struct {
	vfs.FS
	spring func()
}

type trapFile struct {
	vfs.File
	spring func()
}

func (t trapFS) Open(path string, mode vfs.Mode) (vfs.File, error) {
	f, err := t.FS.Open(path, mode)
	dir := filepath.Base(filepath.Dir(path))
	if err == nil && mode&vfs.Direct != 0 && strings.HasPrefix(strings.TrimLeft(strings.TrimPrefix(dir, "ckpt-"), "0"), "3") {
		f = trapFile{f, t.spring}
	}
	return f, err
}

func (t trapFile) Pwrite(data []byte, offset int64) (int, error) {
	t.spring()
	return t.File.Pwrite(data, offset)
}

// leftovers lists what stores have left in this process.
func leftovers(dir string) (found []string) {
	links, _ := filepath.Glob("/proc/self/fd/*")
	for _, link := range links {
		if target, _ := os.Readlink(link); strings.Contains(target, "memfd:ckpt") || strings.HasPrefix(target, dir) {
			found = append(found, target)
		}
	}
	if maps, _ := os.ReadFile("/proc/self/maps"); strings.Contains(string(maps), "memfd:ckpt") {
		found = append(found, "a mapped ring")
	}
	stacks := make([]byte, 1<<20)
	for stack := range strings.SplitSeq(string(stacks[:runtime.Stack(stacks, true)]), "\n\n") {
		if strings.Contains(stack, "ckpt-go/ckpt") && !strings.Contains(stack, "leftovers") {
			found = append(found, stack)
		}
	}
	return found
}

var mortal = mpitest.Define("mortal", func(r *mpitest.Rank, s scenario) {
	pids, err := mpi.Allgather(r.World, []int{os.Getpid()})
	r.Check(err)
	kills := map[int]func(){} // by step
	for _, d := range s.Deaths {
		if d.Killer == r.World.Rank() {
			kills[d.Step] = sync.OnceFunc(func() {
				r.Check(syscall.Kill(pids[d.Victim], syscall.SIGKILL))
				time.Sleep(50 * time.Millisecond)
			})
		}
	}
	if kills[0] != nil {
		vfs.Default = trapFS{vfs.Default, kills[0]}
	}
	j := job{dir: s.Dir, cells: cells, steps: steps, every: every, background: s.Background, afterStep: func(step int) {
		if kills[step] != nil {
			kills[step]()
		}
	}}
	r.Check(j.survive(r.World))
	for began := time.Now(); len(leftovers(s.Dir)) > 0 && time.Since(began) < 2*time.Second; {
		time.Sleep(10 * time.Millisecond)
	}
	r.Report(strings.Join(leftovers(s.Dir), "\n"))
})

func TestSurvivors(t *testing.T) {
	const streams = "CKPT_BUFFER=64KiB" // ranks and their leader wait for each other
	want := undisturbed()
	for _, c := range []struct {
		name       string
		background bool
		deaths     []death // ranks 0 and 2 lead
		env        string
		plainInit  bool
		from       []int // the steps that the last attempt may start from
	}{
		{name: "between saves", deaths: []death{{3, 3, 25}}, from: []int{20}},
		{name: "before any save", deaths: []death{{1, 1, 5}}, from: []int{0}},
		{name: "rank 0 and then the next", deaths: []death{{0, 0, 15}, {1, 1, 35}}, from: []int{30}},
		{name: "after the last step", background: true, deaths: []death{{0, 0, steps}}, from: []int{40, 50}},
		{name: "between ticks", background: true, deaths: []death{{1, 1, 25}}, from: []int{10, 20}},
		{name: "leader in a save", deaths: []death{{2, 2, 0}}, env: streams, from: []int{20}},
		{name: "member in a save", deaths: []death{{3, 2, 0}}, env: streams, from: []int{20}},
		{name: "leader in the background", background: true, deaths: []death{{2, 2, 0}}, from: []int{20}},
		{name: "rank 0 in the background", background: true, deaths: []death{{0, 0, 0}}, env: "CKPT_COMPRESS=zstd " + streams, from: []int{20}},
		{name: "without threads", background: true, deaths: []death{{2, 2, 0}}, plainInit: true, from: []int{20}},
		{name: "shared", deaths: []death{{2, 2, 0}}, env: "CKPT_LAYOUT=shared CKPT_COLLECTIVE=true " + streams, from: []int{20}},
		{name: "hdf5", deaths: []death{{0, 0, 0}}, env: "CKPT_LAYOUT=hdf5", from: []int{20}},
		{name: "hdf5 in the background", background: true, deaths: []death{{2, 2, 0}}, env: "CKPT_LAYOUT=hdf5 CKPT_COMPRESS=zstd", from: []int{20}},
		{name: "local tier", deaths: []death{{2, 2, 25}}, env: "CKPT_LOCAL_DIR=$TMPDIR CKPT_REDUNDANCY=partner", from: []int{20}},
	} {
		t.Run(c.name, func(t *testing.T) {
			cluster, ok := mpitest.FaultTolerant(t, mpitest.Cluster{
				Nodes: []int{2, 2}, Env: strings.Fields(c.env), PlainInit: c.plainInit, Timeout: 30 * time.Second,
			})
			if !ok {
				t.Skip("needs Open MPI 5: make test-openmpi5")
			}
			// The launcher's exit code says nothing about the survivors.
			result, err := mortal.Start(t, cluster, scenario{t.TempDir(), c.background, c.deaths}).Wait()
			resumed := slices.ContainsFunc(c.from, func(step int) bool {
				return strings.Contains(result.Stdout, fmt.Sprintf("from step %d on %d ranks\n", step, 4-len(c.deaths)))
			})
			if !resumed || !strings.Contains(result.Stdout, want) {
				t.Fatalf("want a restore from a step of %v, and %q: %v\n%s", c.from, want, err, result.Output)
			}
			for rank := range 4 {
				dead := slices.ContainsFunc(c.deaths, func(d death) bool { return d.Victim == rank })
				if left := mpitest.ReportsOf[string](t, result, rank); !dead && !slices.Equal(left, []string{""}) {
					t.Errorf("rank %d has not finished, or holds on to: %v", rank, left)
				}
			}
		})
	}
}

// With Open MPI 5 the command survives, and with any other it says why not.
func TestCommand(t *testing.T) {
	cluster, ok := mpitest.FaultTolerant(t, mpitest.Cluster{Ranks: 3})
	job := mpitest.Command(t, cluster, mpitest.Build(t, "."), "-dir", t.TempDir(),
		"-n", fmt.Sprint(cells), "-steps", fmt.Sprint(steps), "-every", fmt.Sprint(every), "-kill", "0", "-at", "25")
	result, _ := job.Start().Wait()
	want := []string{"Open MPI 5", "unsupported"}
	if ok {
		want = []string{"on 2 ranks", undisturbed()}
	}
	for _, text := range want {
		if !strings.Contains(result.Output, text) {
			t.Errorf("the output lacks %q:\n%s", text, result.Output)
		}
	}
}
