package languages

import (
	"bufio"
	"fmt"
	"log/slog"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/killtest"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
	"github.com/ckpt-go/ckpt/restart"
)

const (
	systemPython = "/usr/bin/python3" // which has Debian's packages
	pythonTests  = root + "/python/tests"
)

// pythonWith returns the words that start Python, with the package installed for an MPI compiler.
func pythonWith(t testing.TB, mpicc string) []string {
	t.Helper()
	if reason := noPython(); reason != "" {
		t.Skip(reason)
	}
	site := once(t, "python-"+filepath.Base(mpicc), func(path string) {
		run(t, []string{"MPICC=" + mpicc}, systemPython, "-m", "pip", "install", "--no-index", "--no-build-isolation",
			"--no-deps", "--no-cache-dir", "--target", path, root+"/python")
	})
	return []string{"env", "PYTHONPATH=" + site + ":" + pythonTests, "PYTHONDONTWRITEBYTECODE=1", "OPENBLAS_NUM_THREADS=1", systemPython}
}

// noPython says why Python cannot run here, under the MPI of the tests. It is empty if Python can.
var noPython = sync.OnceValue(func() string {
	for _, name := range []string{"MPICC", "MPIRUN"} {
		if given := os.Getenv(name); given != "" && strings.TrimSuffix(given, ".openmpi") != strings.ToLower(name) {
			return fmt.Sprintf("$%s is %s, and mpi4py is built for the system's Open MPI", name, given)
		}
	}
	const find = "import importlib.util, sys; sys.exit(not all(map(importlib.util.find_spec, sys.argv[1:])))"
	if exec.Command(systemPython, "-c", find, "pip", "setuptools", "wheel", "numpy", "mpi4py", "xarray").Run() != nil {
		return "needs Python's packages (scripts/deps.sh python)"
	}
	return ""
})

// python returns the words that start Python with the whole package, and then args.
func python(t testing.TB, args ...string) []string {
	t.Helper()
	return append(pythonWith(t, "mpicc"), args...)
}

func pythonJob(t testing.TB, c mpitest.Cluster, args ...string) mpitest.Cmd {
	t.Helper()
	argv := python(t, args...)
	return mpitest.Command(t, c, argv[0], argv[1:]...)
}

func relayInPython(t testing.TB) []string {
	if reason := noPython(); reason != "" {
		t.Log("leaving out Python:", reason)
		return nil
	}
	return python(t, pythonTests+"/relay.py")
}

// samples returns the environment that names the stores which python/tests read.
func samples(t testing.TB) []string {
	return []string{"SAMPLES=" + once(t, "samples", func(dir string) {
		saveSmallSample(t, filepath.Join(dir, "small"))
		saveClashingSample(t, filepath.Join(dir, "clashing"))
		saveDescribedSample(t, filepath.Join(dir, "described"))
		saveRoundedSample(t, filepath.Join(dir, "rounded"))
		saveLargeSample(t, filepath.Join(dir, "large"), ckpt.CompressNone)
	})}
}

func saveSmallSample(t testing.TB, dir string) {
	limit, blank, origin, none := int8(3), "", [3]float64{1, 2, 3}, [][3]float64{}
	settings := struct {
		Names   []string
		Weights [][2]float64
		Unset   *int
		Limit   *int8
		Cells   map[[2]int]bool
		Empty   map[string]int
		Began   time.Time
	}{
		[]string{"a", "", "\xff"}, [][2]float64{{0.5, math.Copysign(0, -1)}, {1, 2}}, nil, &limit, map[[2]int]bool{{1, 2}: true},
		map[string]int{}, time.Date(2024, 2, 29, 12, 0, 0, 1000, time.FixedZone("", 19800)),
	}
	vars := []ckpt.Var{
		ckpt.Rows("p", &newBaton().p), ckpt.Rows("none", &none),
		ckpt.Value("settings", &settings), ckpt.Value("blank", &blank), ckpt.Value("origin", &origin),
	}
	shape := []int{7, 9, 11}
	for part := range 12 {
		box := layout.Split(shape, 12, part)
		cells := make([][3]int32, box.Len())
		for i := range cells {
			z, y, x := box.Offset[0]+i/box.Size[2]/box.Size[1], box.Offset[1]+i/box.Size[2]%box.Size[1], box.Offset[2]+i%box.Size[2]
			first := int32(3 * ((z*shape[1]+y)*shape[2] + x))
			cells[i] = [3]int32{first, first + 1, first + 2}
		}
		vars = append(vars, ckpt.Array("cube", cells, shape, box))
	}
	store, err := ckpt.Open(dir, ckpt.Options{Keep: 3, Compress: ckpt.CompressNone})
	check(t, err)
	for _, step := range []int{10, 30, 20} {
		check(t, store.Save(step, append(vars, ckpt.Value("step", &step))...))
	}
	check(t, store.Close())
}

// saveClashingSample saves variables whose names are also those of fields and ids in xarray.
func saveClashingSample(t testing.TB, dir string) {
	type node struct {
		ID   int64 `ckpt:"id"`
		Mass int64 `ckpt:"mass"`
	}
	total := int64(4)
	store, err := ckpt.Open(dir, ckpt.Options{})
	check(t, err)
	check(t, store.Save(1, ckpt.Keyed("n", []int64{1}, []node{{2, 3}}), ckpt.Value("n.mass", &total)))
	check(t, store.Close())
}

// saveDescribedSample saves variables whose axes agree, and others whose axes clash.
func saveDescribedSample(t testing.TB, dir string) {
	ramp := func(name string, shape ...int) ckpt.Var {
		box := layout.Whole(shape)
		return ckpt.Array(name, []int32{0, 1, 2, 3, 4, 5, 6, 7}[:box.Len()], shape, box)
	}
	store, err := ckpt.Open(dir, ckpt.Options{})
	check(t, err)
	check(t, store.Save(1, ramp("a", 2, 3).Axes("y", "x"), ramp("b", 4).Axes("z"),
		ramp("u", 2, 3).Axes("y", "x").Grid([]float64{10, 0.5}, []float64{-2, 0.25}).Attr("units", "m/s"),
		ramp("v", 2, 4).Axes("y", "x"), ramp("w", 3).Axes("x").Grid([]float64{5}, []float64{1}), ramp("z", 4).Axes("z"),
		ckpt.Array[int8]("ocean", nil, []int{1 << 40}, layout.Whole([]int{0})).Sparse().Grid([]float64{0}, []float64{1}),
		ckpt.Rows("pos", &[][3]float64{{1, 2, 3}}).Axes("particle"), ckpt.Value("time", new(2.5)).Attr("units", "s")))
	check(t, store.Close())
}

// saveRoundedSample saves 1,000 rows with a tolerance.
func saveRoundedSample(t testing.TB, dir string) {
	type row struct {
		X  float64
		ID int64
	}
	rows := make([]row, 1000)
	for i := range rows {
		rows[i] = row{float64(i) + 0.125, int64(i)}
	}
	store, err := ckpt.Open(dir, ckpt.Options{})
	check(t, err)
	check(t, store.Save(1, ckpt.Rows("p", &rows).Tolerance(0.25).Attr("units", "m")))
	check(t, store.Close())
}

const largeSide = 8192

// saveLargeSample saves a square of 512 MiB. It repeats a band of cells that count from 0.
func saveLargeSample(t testing.TB, dir string, compress ckpt.Compression) {
	const bandRows = 1024
	band := make([]float64, bandRows*largeSide)
	for i := range band {
		band[i] = float64(i)
	}
	var vars []ckpt.Var
	for row := 0; row < largeSide; row += bandRows {
		box := layout.Box{Offset: []int{row, 0}, Size: []int{bandRows, largeSide}}
		vars = append(vars, ckpt.Array("u", band, []int{largeSide, largeSide}, box))
	}
	store, err := ckpt.Open(dir, ckpt.Options{Compress: compress, Logger: slog.New(slog.DiscardHandler)})
	check(t, err)
	check(t, store.Save(1, vars...))
	check(t, store.Close())
}

func TestPythonReadsWithoutMPI(t *testing.T) {
	t.Parallel()
	argv := append(pythonWith(t, "none"), "-m", "unittest", "test_read")
	run(t, samples(t), argv...)
}

func TestPythonReadsInThreadsAndProcesses(t *testing.T) {
	t.Parallel()
	argv := python(t, "-m", "unittest", "test_processes")
	run(t, samples(t), argv...)
}

func TestPythonOpensDatasets(t *testing.T) {
	t.Parallel()
	argv := python(t, "-m", "unittest", "test_xarray")
	run(t, samples(t), argv...)
}

func TestPythonSavesAndRestores(t *testing.T) {
	t.Parallel()
	c := mpitest.Cluster{Nodes: []int{2, 1}, Env: []string{"STORES=" + t.TempDir()}}
	pythonJob(t, c, "-m", "mpi4py", "-m", "unittest", "--failfast", "test_store").Run()
}

func TestPythonAbortsWhenOneRankFails(t *testing.T) {
	t.Parallel()
	for _, clause := range []string{"with", "finally"} {
		out, err := pythonJob(t, mpitest.Cluster{Ranks: 2}, pythonTests+"/unclosed.py", t.TempDir(), clause).Start().Wait()
		if err == nil || !strings.Contains(out.Output, "ValueError: the solver has diverged") {
			t.Errorf("%s: the job ends with the error %v, and says:\n%s", clause, err, out.Output)
		}
	}
}

func TestPythonClosesAtExit(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	pythonJob(t, mpitest.Cluster{Ranks: 2}, pythonTests+"/unclosed.py", dir, "forget").Run()
	c, err := restart.Open(dir)
	check(t, err)
	check(t, c.Verify())
}

func TestPythonRefusesAnotherMPI(t *testing.T) {
	mpitest.Large(t)
	if _, err := exec.LookPath("mpicc.mpich"); err != nil {
		t.Skip("needs MPICH (scripts/deps.sh mpich)")
	}
	argv := append(pythonWith(t, "mpicc.mpich"), pythonTests+"/unclosed.py", t.TempDir(), "forget")
	out, err := mpitest.Command(t, mpitest.Cluster{Ranks: 1}, argv[0], argv[1:]...).Start().Wait()
	if err == nil || !strings.Contains(out.Output, "mpi4py uses Open MPI, but ckpt was built with another MPI") {
		t.Errorf("the job ends with the error %v, and says:\n%s", err, out.Output)
	}
}

func TestPythonExampleSurvivesKills(t *testing.T) {
	t.Parallel()
	killtest.RunCommand(t, 20, python(t, root+"/examples/python/heat.py"), "-n", "12")
}

// BenchmarkPythonRead has Go and Python take turns at opening a store and reading a whole array into
// fresh memory. It reports their median times, and the median ratio of a pair.
func BenchmarkPythonRead(b *testing.B) {
	for _, compress := range []ckpt.Compression{ckpt.CompressNone, ckpt.CompressZstd} {
		b.Run(string(compress), func(b *testing.B) {
			dir := b.TempDir()
			saveLargeSample(b, dir, compress)
			readInPython := startTimedReader(b, dir)
			readInPython() // loads the library
			var inGo, inPython, ratios []float64
			for b.Loop() {
				g, p := timedRead(b, dir), readInPython()
				inGo, inPython, ratios = append(inGo, g.Seconds()), append(inPython, p.Seconds()), append(ratios, p.Seconds()/g.Seconds())
			}
			for unit, numbers := range map[string][]float64{"go-s": inGo, "python-s": inPython, "python/go": ratios} {
				slices.Sort(numbers)
				b.ReportMetric(numbers[len(numbers)/2], unit)
			}
		})
	}
}

func timedRead(b *testing.B, dir string) time.Duration {
	defer debug.FreeOSMemory() // as Python does
	start := time.Now()
	c, err := restart.Open(dir)
	check(b, err)
	// Like numpy, this asks for huge pages, which are faster to fill.
	memory := vfs.AlignedBuffer(8 * largeSide * largeSide)
	u := unsafe.Slice((*float64)(unsafe.Pointer(&memory[0])), largeSide*largeSide)
	check(b, restart.Read(u, c, "u", layout.Whole([]int{largeSide, largeSide})))
	return time.Since(start)
}

// startTimedReader returns a function that is timedRead in a Python process.
func startTimedReader(b *testing.B, dir string) func() time.Duration {
	argv := python(b, pythonTests+"/timed_read.py", dir)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stderr = os.Stderr
	orders, err := cmd.StdinPipe()
	check(b, err)
	out, err := cmd.StdoutPipe()
	check(b, err)
	check(b, cmd.Start())
	b.Cleanup(func() {
		check(b, orders.Close())
		check(b, cmd.Wait())
	})
	replies := bufio.NewReader(out)
	return func() (elapsed time.Duration) {
		_, err := fmt.Fprintln(orders)
		check(b, err)
		_, err = fmt.Fscanln(replies, &elapsed)
		check(b, err)
		return elapsed
	}
}
