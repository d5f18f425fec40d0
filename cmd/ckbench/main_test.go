package main

import (
	"cmp"
	"encoding/json"
	"encoding/xml"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/bench"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
)

func TestMain(m *testing.M) { mpitest.Main(m) }

// report is what a script reads from --json.
type report struct {
	Ranks, Readers int
	Bytes          float64
	Results        []struct {
		Contender     string
		First, Median map[string]float64
	}
	Ratios []struct{ Measure, Contender, Baseline string }
}

func decode(t *testing.T, text string) (r report, medians map[string]map[string]float64) {
	t.Helper()
	var reports []report
	if err := json.Unmarshal([]byte(text), &reports); err != nil || len(reports) != 1 {
		t.Fatalf("%v in:\n%s", err, text)
	}
	medians = map[string]map[string]float64{}
	for _, res := range reports[0].Results {
		medians[res.Contender] = res.Median
	}
	return reports[0], medians
}

// userDir returns a directory with a file that must be all that is left in it.
func userDir(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "my runs")
	if err := errors.Join(os.Mkdir(dir, 0o777), os.WriteFile(filepath.Join(dir, "ckbench-notes"), nil, 0o666)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if left, err := os.ReadDir(dir); err != nil || len(left) != 1 || left[0].Name() != "ckbench-notes" {
			t.Errorf("the directory holds %v, %v", left, err)
		}
	})
	return dir
}

func TestEveryContender(t *testing.T) {
	out := mpitest.Command(t, mpitest.Cluster{Nodes: []int{2, 2}}, mpitest.Build(t, "."),
		"--dir", userDir(t), "--size", "2 mib", "--vars", "2", "--rounds", "1", "--contenders", "All", "--skip", "memory", "--json").Run()
	r, medians := decode(t, out.Stdout)
	if r.Ranks != 4 || r.Readers != 3 || r.Bytes != 8<<20 {
		t.Errorf("%d ranks, %d readers and %v bytes", r.Ranks, r.Readers, r.Bytes)
	}
	for _, name := range bench.Contenders() {
		if medians[name]["durable_seconds"] <= 0 && name != "copy" {
			t.Errorf("%s has no time: %v", name, medians[name])
		}
	}
	for name, measures := range map[string][]string{
		"copy":       {"stall_seconds"},
		"node-async": {"stall_seconds", "cpu_after_stall_seconds"},
		"shared":     {"restart_seconds", "reshape_seconds", "files"},
	} {
		for _, m := range measures {
			if medians[name][m] <= 0 {
				t.Errorf("%s has no %s: %v", name, m, medians[name])
			}
		}
	}
	if posix, mpiio := medians["posix"]["files"], medians["mpiio"]["files"]; posix != 4 || mpiio != 1 {
		t.Errorf("posix created %v files and mpiio %v", posix, mpiio)
	}
	if read := medians["node"]["reshape_read_bytes"]; read < r.Bytes {
		t.Errorf("a restart of %v bytes read %v", r.Bytes, read)
	}
	if stored := medians["node-zstd"]["stored_bytes"]; stored <= r.Bytes/2 || stored >= r.Bytes {
		t.Errorf("%v bytes of smoothed noise were stored in %v", r.Bytes, stored)
	}
}

// Measuring memory takes a further save and restore, so the tests of whole jobs skip it.
func TestMemoryIsMeasured(t *testing.T) {
	out, err := outside(t, "--dir", userDir(t), "--size", "2M", "--rounds", "1", "--contenders", "node-async", "--json").Output()
	if _, medians := decode(t, string(out)); err != nil || medians["node-async"]["save_memory_bytes"] <= 0 {
		t.Errorf("%v in:\n%s", err, out)
	}
}

func TestSweepChart(t *testing.T) {
	mpitest.Slow(t)
	svg := filepath.Join(t.TempDir(), "sweep.svg")
	out := mpitest.Command(t, mpitest.Cluster{Ranks: 2}, mpitest.Build(t, "."), "--dir", userDir(t),
		"--sweep", "1M,64K", "--rounds", "1", "--contenders", "posix, node", "--skip", "memory", "--svg", svg).Run()
	if n := strings.Count(out.Stdout, "durable: speed over"); n != 2 {
		t.Errorf("%d tables of ratios in:\n%s", n, out.Stdout)
	}
	text, err := os.ReadFile(svg)
	var chart struct {
		Labels []string `xml:"g>text"`
	}
	if err := errors.Join(err, xml.Unmarshal(text, &chart)); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"posix", "node", "64 KiB", "1.0 MiB"} {
		if !slices.Contains(chart.Labels, want) {
			t.Errorf("no label %q among %q", want, chart.Labels)
		}
	}
}

// outside prepares ckbench to run without a launcher.
func outside(t *testing.T, args ...string) *exec.Cmd {
	return exec.CommandContext(t.Context(), "timeout", append([]string{"60", mpitest.Build(t, ".")}, args...)...)
}

// compare sets the node layout against the program that args name, which must give one baseline.
func compare(t *testing.T, baseline string, args ...string) {
	t.Helper()
	// The script's settings reach every launcher that compare starts.
	argv := slices.Concat([]string{"timeout", "60", "../../scripts/mpirun.sh", "compare", "--mpirun", cmp.Or(os.Getenv("MPIRUN"), "mpirun"),
		"--dir", userDir(t), "--size", "1M", "--vars", "3", "--rounds", "2", "--contenders", "node", "--skip", "restart,memory", "--json"}, args)
	if isolate := "../../scripts/cluster.sh"; exec.Command(isolate, "true").Run() == nil {
		argv = slices.Insert(argv, 0, isolate)
	}
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	var progress strings.Builder
	cmd.Env, cmd.Stderr = append(os.Environ(), "MPIRUN="+mpitest.Build(t, ".")), &progress
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, &progress)
	}
	if r, _ := decode(t, string(out)); len(r.Ratios) != 1 || r.Ratios[0].Baseline != baseline {
		t.Errorf("ratios %v", r.Ratios)
	}
	if text := progress.String(); !regexp.MustCompile(`(?s)1/2: node.*1/2: other.*2/2: node.*2/2: other`).MatchString(text) {
		t.Errorf("the rounds are not interleaved:\n%s", text)
	}
}

func TestCompareWithFio(t *testing.T) {
	mpitest.Large(t)
	mpitest.Slow(t)
	if _, err := exec.LookPath("fio"); err != nil {
		t.Skip("fio is not installed")
	}
	compare(t, "fio", "--fio", "fio")
}

func TestCompareWithADIOS2(t *testing.T) {
	mpitest.Slow(t)
	prefix := os.Getenv("ADIOS2_DIR")
	if prefix == "" {
		t.Skip("ADIOS2_DIR is not set")
	}
	driver := filepath.Join(t.TempDir(), "driver")
	cc := exec.Command(prefix+"/bin/mpicc", "-DADIOS2_USE_MPI", "-o", driver, "../../bench/adios2/driver.c", "-ladios2_c_mpi", "-ladios2_c")
	cc.Env = append(os.Environ(), "OMPI_CC=gcc")
	if out, err := cc.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	compare(t, "adios2", "--ranks", "3", "--adios2", driver, "--adios2-mpirun", prefix+"/bin/mpirun")
	compare(t, "adios2", "--adios2", driver, "--adios2-mpirun", prefix+"/bin/mpirun", "--field", fieldFile(t), "--shape", "8x32x64", "--type", "float32")
}

func TestBadInput(t *testing.T) {
	for _, c := range []struct {
		args, message string
		code          int
	}{
		{"--size lots", `size "lots"`, exitUsage},
		{"--size 1K --vars 10", "less than 512", exitUsage},
		{"--rounds 0", "must be positive", exitUsage},
		{"--contenders tape", "choose from copy, posix", exitUsage},
		{"--contenders node,node", "named twice", exitUsage},
		{"--readers 2", "2 readers in a job of 1", exitUsage},
		{"--fast", "unknown flag", exitUsage},
		{"compar", "unknown command", exitUsage},
		{"--dir absent/below", "no such file", exitFailed},
		{"compare --mpirun ./absent", "no such file", exitFailed},
	} {
		cmd := outside(t, strings.Fields(c.args)...)
		cmd.Dir = userDir(t)
		out, _ := cmd.CombinedOutput()
		if code := cmd.ProcessState.ExitCode(); code != c.code || !strings.Contains(string(out), c.message) {
			t.Errorf("%s: exit code %d and %q, want %d and %q", c.args, code, out, c.code, c.message)
		}
	}
}
