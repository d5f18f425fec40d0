package languages

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
)

// A portedRun is a directory in which the programs of testdata/scr or testdata/veloc run.
type portedRun struct {
	t       *testing.T
	library string
	dir     string
	store   string
	cluster mpitest.Cluster
}

func newPortedRun(t *testing.T, library, store string, env ...string) *portedRun {
	t.Parallel()
	dir := t.TempDir()
	// With Shm, the job has a /dev/shm of its own for the default cache.
	return &portedRun{t, library, dir, filepath.Join(dir, store), mpitest.Cluster{Ranks: 2, Shm: "64m", Env: env}}
}

func (r *portedRun) write(name, text string) {
	path := filepath.Join(r.dir, name)
	check(r.t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(r.t, os.WriteFile(path, []byte(text), 0o600))
}

// onDisks moves the run to nodes of one rank, and returns the path of their private disks.
func (r *portedRun) onDisks(nodes int) string {
	r.cluster.Ranks, r.cluster.Nodes, r.cluster.Disks = 0, slices.Repeat([]int{1}, nodes), r.t.TempDir()
	return r.cluster.DiskPath()
}

func (r *portedRun) loseNode(name string) {
	check(r.t, os.RemoveAll(filepath.Join(r.cluster.Disks, name)))
}

func (r *portedRun) expectOutput(output string, wants ...string) {
	r.t.Helper()
	for _, want := range wants {
		if !strings.Contains(output, want) {
			r.t.Errorf("the output lacks %q:\n%s", want, output)
		}
	}
}

// calls runs a case of calls.c, and looks for messages.
func (r *portedRun) calls(name string, messages ...string) {
	r.t.Helper()
	program := compile(r.t, "mpicc", r.library, "testdata/"+r.library+"/calls.c")
	r.expectOutput(mpitest.Command(r.t, r.cluster, program, r.dir, name).Run().Output, append(messages, "passed")...)
}

// start starts solver.c, which it compiles as C++.
func (r *portedRun) start(steps int, env ...string) *mpitest.Job {
	check(r.t, os.RemoveAll(filepath.Join(r.dir, "result")))
	check(r.t, os.Mkdir(filepath.Join(r.dir, "result"), 0o700))
	program := compile(r.t, "mpicxx", r.library, "-DOMPI_SKIP_MPICXX", "testdata/"+r.library+"/solver.c")
	c := r.cluster
	c.Env = slices.Concat(c.Env, env)
	return mpitest.Command(r.t, c, program, r.dir, strconv.Itoa(steps)).Start()
}

// killAt kills the solver in a step, before it has saved that step.
func (r *portedRun) killAt(step int) (output string) {
	job := r.start(step, fmt.Sprint("WAIT_AT=", step))
	job.WaitLine("waiting")
	job.Kill()
	result, err := job.Wait()
	if err == nil {
		r.t.Fatal("the job has survived its kill")
	}
	return result.Output
}

// solve runs the solver, which must start after the step from.
func (r *portedRun) solve(from, to int, env ...string) (output string) {
	r.t.Helper()
	return r.finish(r.start(to, env...), from, to)
}

// finish compares the solver's result with that of a run without restarts.
func (r *portedRun) finish(job *mpitest.Job, from, to int) (output string) {
	r.t.Helper()
	result, err := job.Wait()
	if err != nil {
		r.t.Fatalf("%v\n%s", err, result.Output)
	}
	r.expectOutput(result.Output, fmt.Sprintf("starting after step %d\n", from))
	for rank := range r.cluster.Size() {
		var want []byte
		for i := range 3000 + 700*rank {
			cell := uint64(rank)<<32 + uint64(i)
			for step := 1; step <= to; step++ {
				cell = cell*6364136223846793005 + uint64(step)
			}
			want = binary.NativeEndian.AppendUint64(want, cell)
		}
		if got, err := os.ReadFile(fmt.Sprint(r.dir, "/result/cells.", rank)); err != nil || !bytes.Equal(got, want) {
			r.t.Fatalf("rank %d lacks the state of step %d (error: %v)\n%s", rank, to, err, result.Output)
		}
	}
	return result.Output
}

// expectCheckpoints checks the sequence numbers of the checkpoints in the main directory.
func (r *portedRun) expectCheckpoints(want ...int) {
	r.t.Helper()
	paths, err := filepath.Glob(filepath.Join(r.store, "ckpt-????????"))
	check(r.t, err)
	var got []int
	for _, path := range paths {
		n, _ := strconv.Atoi(path[len(path)-8:])
		got = append(got, n)
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("the store has the checkpoints %v, want %v", got, want)
	}
}

// damage changes a byte of a checkpoint's data.
func (r *portedRun) damage(sequence int) {
	paths, err := filepath.Glob(fmt.Sprintf("%s/ckpt-%08d/*", r.store, sequence))
	check(r.t, err)
	path := slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, ".json") })[0]
	data, err := os.ReadFile(path)
	check(r.t, err)
	data[len(data)/4] ^= 1
	check(r.t, os.WriteFile(path, data, 0o600))
}

// survivesMishaps takes a run that keeps two checkpoints through a kill, damage and a wrong number of ranks.
func (r *portedRun) survivesMishaps() {
	r.killAt(4)
	r.solve(3, 5)
	r.expectCheckpoints(4, 5)

	r.cluster.Ranks = 1
	r.expectOutput(r.solve(0, 3), "written by 2 ranks, and cannot restart a job of 1", "not saving", "cannot write")
	r.expectCheckpoints(4, 5)
	r.cluster.Ranks = 2

	r.damage(5)
	r.expectOutput(r.solve(4, 4), "passing over a checkpoint")
	r.damage(4)
	r.expectOutput(r.solve(0, 3), "no checkpoint is usable", "prunes none")
	r.expectCheckpoints(4, 5, 6, 7, 8)
}

func TestLayersExportOnlyTheirInterfaces(t *testing.T) {
	t.Parallel()
	for _, library := range []string{"scr", "veloc"} {
		prefix := installed(t, library)
		header, err := os.ReadFile(prefix + "/include/" + library + ".h")
		check(t, err)
		var declared []string
		for _, match := range regexp.MustCompile(`(?m)^\w[\w *]*\b(\w+)\(`).FindAllSubmatch(header, -1) {
			declared = append(declared, string(match[1]))
		}
		exported := strings.Fields(run(t, nil, "nm", "-Dj", "--defined-only", prefix+"/lib/libckpt-"+library+".so"))
		slices.Sort(declared)
		slices.Sort(exported)
		if !slices.Equal(declared, exported) {
			t.Errorf("%s.h declares %v, but the library exports %v", library, declared, exported)
		}
	}
}
