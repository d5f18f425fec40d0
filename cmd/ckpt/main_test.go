//go:build linux

package main

import (
	"encoding/json"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	_ "github.com/ckpt-go/ckpt/shared/hdf5"
)

func TestMain(m *testing.M) { mpitest.Main(m) }

// call runs the command, which must end with the given code and print each of
// parts, and returns all that it printed.
func call(t *testing.T, want exitCode, args []string, parts ...string) string {
	t.Helper()
	var out strings.Builder
	if got := execute(args, &out, &out); got != want {
		t.Fatalf("ckpt %q: exit code %d, want %d\n%s", args, got, want, &out)
	}
	for _, part := range parts {
		if !strings.Contains(out.String(), part) {
			t.Errorf("ckpt %q did not print %q:\n%s", args, part, &out)
		}
	}
	return out.String()
}

func line(args ...string) []string { return args }

func callJSON[T any](t *testing.T, want exitCode, args ...string) (result T) {
	t.Helper()
	check(t, json.Unmarshal([]byte(call(t, want, append(args, "--json"))), &result))
	return result
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// saveSteps makes a store in this process alone, with steps from 1 to n.
func saveSteps(t *testing.T, opts ckpt.Options, n int, state func(step int) []ckpt.Var) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "a store")
	opts.Keep, opts.Logger = ckpt.KeepAll, slog.New(slog.DiscardHandler)
	store, err := ckpt.Open(dir, opts)
	check(t, err)
	for step := 1; step <= n; step++ {
		check(t, store.Save(step, state(step)...))
	}
	check(t, store.Close())
	return dir
}

func save(t *testing.T, vars ...ckpt.Var) string {
	t.Helper()
	return saveSteps(t, ckpt.Options{}, 1, func(int) []ckpt.Var { return vars })
}

func inEveryLayout(t *testing.T, body func(*testing.T, ckpt.Options)) {
	for _, mode := range testkit.AllModes() {
		if !mode.Background {
			t.Run(mode.String(), func(t *testing.T) { body(t, mode.Options()) })
		}
	}
}

// python runs a script in dir, with numpy as np.
func python(t *testing.T, dir, script string) {
	t.Helper()
	cmd := exec.Command("/usr/bin/python3", "-c", "import numpy as np\n"+script)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func TestUsage(t *testing.T) {
	store := save(t, ckpt.Rows("r", &[]int{1}))
	for _, args := range [][]string{
		{"frobnicate"}, {"ls"}, {"ls", "--bogus", store}, {"show", "--step", "x", store},
		{"prune", store}, {"prune", "--keep", "0", store}, {"diff", store}, {"diff", "--atol", "NaN", store, store},
		{"diff", store, store, "absent"}, {"export", store}, {"export", store, "absent"}, {"export", store, "r", "-o", "r.xls"},
		{"export", store, "r", "--slice", "1"}, {"export", store, "r", "--slice", "::2"}, {"export", store, "r", "--slice", "0,0"},
		{"export", store, "r", "-o", store + ".npy/..", "--part", "keys"}, {"plot", store, "r", "-o", "-"},
		{"run"}, {"run", "--retries", "-1", "true"}, {"interval", "--cost", "60s"}, {"interval", "--mtbf", "10h"},
		{"interval", "--cost", "60", "--mtbf", "10h"}, {"interval", "--cost", "60s", "--node-mtbf", "10h"},
	} {
		call(t, exitUsage, args, "ckpt: ", "--help")
	}
}

func TestHelpAndCompletion(t *testing.T) {
	call(t, 0, line("--help"), "Exit codes")
	for name := range strings.FieldsSeq("ls show verify diff cp export plot du prune halt run drill log report interval") {
		call(t, 0, line(name, "--help"), "Examples:\n  ckpt "+name)
	}
	call(t, 0, line("completion", "bash"), "__start_ckpt")
	call(t, 0, line("__complete", "export", save(t, ckpt.Rows("tracers", &[]int{1})), "tr"), "tracers\n")
}

func TestNoNeedlessImports(t *testing.T) {
	for dir, banned := range map[string][]string{
		".":             {"ckpt/mpi\n"},
		"../../abft":    {"ckpt/mpi\n", "ckpt-go/ckpt\n", "runtime/cgo\n"},
		"../../restart": {"ckpt/mpi\n", "minio", "net/http\n", "gonum"},
		"../..":         {"ckpt/internal/h5\n", "minio", "net/http\n", "gonum"},
	} {
		imports, err := exec.Command("go", "list", "-deps", dir).Output()
		check(t, err)
		for _, name := range banned {
			if strings.Contains(string(imports), name) {
				t.Errorf("the package in %s imports %q", dir, name)
			}
		}
	}
}
