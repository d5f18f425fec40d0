package languages

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/testing/killtest"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
)

// cCase prepares a case of a program in testdata/c.
func cCase(t *testing.T, c mpitest.Cluster, program, name, dir string) mpitest.Cmd {
	t.Helper()
	c.Timeout = time.Minute
	return mpitest.Command(t, c, compile(t, "mpicc", "c", "-pthread", "-rdynamic", "-Wl,--no-as-needed", "-lm", "testdata/c/"+program+".c"), name, dir)
}

func TestC(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]mpitest.Cluster{
		"bad_variables":      {Ranks: 2},
		"options":            {Ranks: 2, Env: []string{"CKPT_BUFFER=nonsense"}},
		"communicators":      {Ranks: 3},
		"shared_count":       {Ranks: 2},
		"look_first":         {Nodes: []int{1, 1}},
		"undo":               {Ranks: 1},
		"appended":           {Ranks: 2},
		"files":              {Nodes: []int{1, 1}},
		"files_without_room": {Nodes: []int{1, 1}, Shm: "32m"},
	} {
		t.Run(name, func(t *testing.T) { cCase(t, c, "api", name, t.TempDir()).Run() })
	}
}

func TestCKindsOnOtherRanks(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	cCase(t, mpitest.Cluster{Ranks: 3}, "api", "save_kinds", dir).Run()
	cCase(t, mpitest.Cluster{Ranks: 2}, "api", "restore_kinds", dir).Run()
}

func TestCLeavesTheHostAlone(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"warnings", "timers", "blocked", "forked", "failed_writes", "floating_point"} {
		t.Run(name, func(t *testing.T) { cCase(t, mpitest.Cluster{Ranks: 2}, "host", name, t.TempDir()).Run() })
	}
	t.Run("full_disk", func(t *testing.T) {
		cCase(t, mpitest.Cluster{Nodes: []int{2}, Shm: "12m"}, "host", "full_disk", "/dev/shm/store").Run()
	})
}

func TestCCrashIsTheHostsOwn(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{
		"crash_with_handler": "the host's handler has seen a fault at 0x10",
		"crash":              "Segmentation fault",
	} {
		result, err := cCase(t, mpitest.Cluster{Ranks: 1}, "host", name, t.TempDir()).Start().Wait()
		if err == nil || !strings.Contains(result.Output, want) || strings.Contains(result.Output, "goroutine") {
			t.Errorf("%s ends with %v, and does not just say %q:\n%s", name, err, want, result.Output)
		}
		if name == "crash" && strings.Contains(result.Output, "mpirun") && !strings.Contains(result.Output, "(crash+") {
			t.Errorf("Open MPI has printed no backtrace:\n%s", result.Output)
		}
	}
}

func TestCPlusPlus(t *testing.T) {
	t.Parallel()
	// Open MPI's obsolete C++ bindings have warnings of their own.
	program := compile(t, "mpicxx", "c", "-std=c++17", "-pedantic", "-DOMPI_SKIP_MPICXX", "testdata/c/vector.cpp")
	mpitest.Command(t, mpitest.Cluster{Ranks: 2}, program, t.TempDir()).Run()
}

func TestCExampleSurvivesKills(t *testing.T) {
	t.Parallel()
	killtest.RunCommand(t, 10, []string{compile(t, "mpicc", "c", "-std=c99", "-pedantic", root+"/examples/c/heat.c")}, "-n", "16")
}

func TestCLibraryExportsItsHeader(t *testing.T) {
	t.Parallel()
	prefix := installed(t, "c")
	header, err := os.ReadFile(prefix + "/include/ckpt.h")
	check(t, err)
	symbols := run(t, nil, "nm", "-D", "--defined-only", "--format=just-symbols", prefix+"/lib/libckpt.so")
	for _, function := range regexp.MustCompile(`(?m)^\w.*\b(ckpt_\w+)\(`).FindAllSubmatch(header, -1) {
		if !strings.Contains(symbols, string(function[1])+"\n") {
			t.Errorf("the library lacks %s", function[1])
		}
	}
	for symbol := range strings.FieldsSeq(symbols) {
		if !strings.HasPrefix(symbol, "ckpt_") {
			t.Errorf("the library exports %s", symbol)
		}
	}
}

func TestCMakeAfterTheCheckoutIsGone(t *testing.T) {
	mpitest.Large(t)
	t.Parallel()
	dir := t.TempDir()
	checkout, prefix, project := dir+"/checkout", dir+"/my prefix", dir+"/project"
	entries, err := os.ReadDir(root)
	check(t, errors.Join(err, os.Mkdir(checkout, 0o700), os.CopyFS(project, os.DirFS(root+"/examples/c"))))
	for _, e := range entries {
		if e.Name() != ".git" && e.Name() != "bin" {
			run(t, nil, "cp", "-R", filepath.Join(root, e.Name()), checkout)
		}
	}
	run(t, nil, "make", "-C", checkout, "install", "PREFIX="+prefix, "MPICC="+cmp.Or(os.Getenv("MPICC"), "mpicc"))
	check(t, os.RemoveAll(checkout))

	run(t, []string{"CC=cc"}, "cmake", "-S", project, "-B", dir+"/build", "-DCMAKE_PREFIX_PATH="+prefix)
	run(t, nil, "cmake", "--build", dir+"/build")
	if needs := run(t, nil, "readelf", "-d", dir+"/build/heat"); !strings.Contains(needs, "[libckpt.so.1]") {
		t.Errorf("the program does not need libckpt.so.1:\n%s", needs)
	}
	heat := func(ranks int, store, steps string) []string {
		out := mpitest.Command(t, mpitest.Cluster{Ranks: ranks}, dir+"/build/heat", "-dir", dir+store, "-n", "12", "-steps", steps).Run().Stdout
		return strings.Split(strings.TrimSpace(out), "\n")
	}
	heat(2, "/stopped", "10")
	resumed, whole := heat(3, "/stopped", "20"), heat(1, "/whole", "20")
	if !strings.HasPrefix(resumed[0], "start at step 10:") || resumed[1] != whole[1] {
		t.Errorf("a resumed run says %q, and an undisturbed one %q", resumed, whole)
	}
	if out := run(t, nil, prefix+"/bin/ckpt", "verify", dir+"/stopped"); !strings.Contains(out, "ok") {
		t.Errorf("ckpt verify says %q", out)
	}
}
