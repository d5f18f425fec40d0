package languages

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/internal/testing/killtest"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/layout"
	"github.com/ckpt-go/ckpt/restart"
)

// fortranPrefix installs the module. It skips the test under an MPI from outside the system whose
// Fortran compiler is missing, as conda-forge's is.
func fortranPrefix(t testing.TB) string {
	t.Helper()
	if mpifort := mpiCompiler("mpifort"); filepath.IsAbs(mpifort) && exec.CommandContext(t.Context(), mpifort, "--version").Run() != nil {
		t.Skipf("%s does not run", mpifort)
	}
	return installed(t, "fortran")
}

// compileFortran builds a program of testdata/fortran, with the optimizer and the traps that could defeat it.
func compileFortran(t testing.TB, name string) string {
	t.Helper()
	fortranPrefix(t)
	return compile(t, "mpifort", "fortran", "-O2", "-std=f2018", "-ffpe-trap=invalid,zero,overflow",
		"-J", t.TempDir(), "testdata/fortran/checks.f90", "testdata/fortran/"+name+".f90")
}

func relayInFortran(t testing.TB) []string { return []string{compileFortran(t, "relay")} }

// saveAndRestoreInFortran runs a program that saves on two ranks, and then checks a restore on three.
func saveAndRestoreInFortran(t *testing.T, name string) *restart.Checkpoint {
	t.Helper()
	program, dir := compileFortran(t, name), t.TempDir()
	mpitest.Command(t, mpitest.Cluster{Ranks: 2}, program, "save", dir).Run()
	mpitest.Command(t, mpitest.Cluster{Ranks: 3}, program, "restore", dir).Run()
	c, err := restart.Open(dir)
	check(t, err)
	return c
}

// expectNumbered checks the type and the row-major shape of a variable, and that its element number v,
// counted from 1, is want(v). An empty typ stands for any that converts to T.
func expectNumbered[T comparable](t *testing.T, c *restart.Checkpoint, name, typ string, shape []int, want func(v int) T) {
	t.Helper()
	for _, a := range c.Arrays() {
		if a.Name == name && a.Part == layout.PartData && (!slices.Equal(a.Shape, shape) || typ != "" && a.Type.String() != typ) {
			t.Errorf("%s is %v", name, &a)
		}
	}
	got := make([]T, layout.Whole(shape).Len())
	check(t, restart.Read(got, c, name, layout.Whole(shape)))
	for i := range got {
		if got[i] != want(i+1) {
			t.Fatalf("element %d of %s is %v, want %v", i+1, name, got[i], want(i+1))
		}
	}
}

func number[T int8 | int16 | int32 | int64 | uint32 | float32 | float64](v int) T { return T(v) }

func TestFortranArraysOfEveryKind(t *testing.T) {
	t.Parallel()
	c, shape := saveAndRestoreInFortran(t, "kinds"), []int{6, 5, 4}
	expectNumbered(t, c, "i1", "int8", shape, number[int8])
	expectNumbered(t, c, "i2", "int16", shape, number[int16])
	expectNumbered(t, c, "i4", "int32", shape, number[int32])
	expectNumbered(t, c, "i8", "int64", shape, number[int64])
	expectNumbered(t, c, "r4", "float32", shape, number[float32])
	expectNumbered(t, c, "r8", "float64", shape, number[float64])
	expectNumbered(t, c, "c4", "complex64", shape, func(v int) complex64 { return complex(float32(v), -float32(v)) })
	expectNumbered(t, c, "c8", "complex128", shape, func(v int) complex128 { return complex(float64(v), -float64(v)) })
	expectNumbered(t, c, "l4", "bool", shape, func(v int) bool { return v%3 != 0 })
	expectNumbered(t, c, "l1", "bool", shape, func(v int) bool { return v%3 != 0 })
	expectNumbered(t, c, "flat", "int32", shape, number[int32])
	expectNumbered(t, c, "unsigned", "uint32", shape, number[uint32])
	expectNumbered(t, c, "seven", "int32", []int{4, 2, 3, 2, 1, 3, 2}, number[int32])
	expectNumbered(t, c, "fifteen", "int32", []int{2, 1, 1, 1, 1, 1, 1, 1, 3, 1, 1, 1, 1, 1, 2}, number[int32])
	expectNumbered(t, c, "vectors", "", shape, func(v int) [2][3]float32 {
		f := float32(100 * v)
		return [2][3]float32{{f + 11, f + 12, f + 13}, {f + 21, f + 22, f + 23}}
	})
	type inner struct{ pair [2]int16 }
	type cell struct {
		weight float64
		odd    bool
		more   inner
	}
	expectNumbered(t, c, "cells", "", shape, func(v int) cell { return cell{float64(v), v%3 != 0, inner{[2]int16{int16(v), int16(-v)}}} })
}

func TestFortranRowsValuesAndFiles(t *testing.T) {
	t.Parallel()
	c, shape := saveAndRestoreInFortran(t, "lists"), []int{20}
	expectNumbered(t, c, "x", "", shape, func(v int) [3]float64 { return [3]float64{0.1 * float64(v), -0.5 * float64(v), float64(v)} })
	expectNumbered(t, c, "marked", "bool", shape, func(v int) bool { return v%2 == 0 })
	expectNumbered(t, c, "flow", "", shape, func(v int) [2]float32 { return [2]float32{-0.5 * float32(v), float32(v)} })
	for _, a := range c.Arrays() {
		if want := map[string]float64{"absolute": 0.25, "relative": 2}[a.Name]; a.Part == layout.PartData && a.Tolerance != want {
			t.Errorf("%s has the tolerance %v, want %v", a.Name, a.Tolerance, want)
		}
	}
	var matrix [2][3]int32
	check(t, restart.ReadValue(&matrix, c, "matrix"))
	if matrix != [2][3]int32{{1, 2, 3}, {4, 5, 6}} {
		t.Errorf("the matrix is %v", matrix)
	}
	for name, want := range map[string]string{"word": " two words", "exact": "a\x00b  ", "empty": ""} {
		var got string
		check(t, restart.ReadValue(&got, c, name))
		if got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

func TestFortranEdgeCases(t *testing.T) {
	t.Parallel()
	mpitest.Command(t, mpitest.Cluster{Ranks: 2}, compileFortran(t, "edges"), t.TempDir()).Run()
}

func TestFortranCompilerRefusesTemporaries(t *testing.T) {
	t.Parallel()
	const source = "testdata/fortran/refused.f90"
	out, _ := exec.CommandContext(t.Context(), mpiCompiler("mpifort"), "-fsyntax-only", "-I", fortranPrefix(t)+"/include", source).CombinedOutput()
	text, err := os.ReadFile(source)
	check(t, err)
	for i, line := range strings.Split(string(text), "\n") {
		if refused := strings.Contains(string(out), fmt.Sprintf("%s:%d:", source, i+1)); refused != strings.HasSuffix(line, "! refused") {
			t.Errorf("refused is %t for %q", refused, line)
		}
	}
}

// The example uses mpi_f08, and its project has no language but Fortran.
// fortranExample builds the example with its own CMake project.
func fortranExample(t *testing.T) string {
	t.Helper()
	prefix := fortranPrefix(t)
	return once(t, "fortran-example", func(build string) {
		run(t, []string{"FFLAGS=-O2 -std=f2018 -Wall -Wextra -Werror"},
			"cmake", "-S", root+"/examples/fortran", "-B", build, "-DCMAKE_PREFIX_PATH="+prefix)
		run(t, nil, "cmake", "--build", build)
	}) + "/heat"
}

func TestFortranExampleSurvivesKills(t *testing.T) {
	t.Parallel()
	killtest.RunCommand(t, 20, []string{fortranExample(t)}, "-n", "16")
}

// manualCode returns the first Fortran code after a heading of the manual.
func manualCode(t *testing.T, heading string) []byte {
	t.Helper()
	page, err := os.ReadFile(root + "/docs/fortran.md")
	check(t, err)
	return regexp.MustCompile("(?s)" + heading + "\n.*?```fortran\n(.*?)```").FindSubmatch(page)[1]
}

// The manual's first program resumes on another number of ranks.
func TestFortranManual(t *testing.T) {
	t.Parallel()
	fortranPrefix(t)
	dir := t.TempDir()
	source := filepath.Join(dir, "first.f90")
	check(t, os.WriteFile(source, manualCode(t, "# Fortran"), 0o600))
	program := compile(t, "mpifort", "fortran", source)
	for i, want := range []string{"from step 0 to 100: 100.0", "from step 100 to 200: 200.0"} {
		out := mpitest.Command(t, mpitest.Cluster{Ranks: 2 + i}, "env", "-C", dir, program).Run().Stdout
		if strings.TrimSpace(out) != want {
			t.Errorf("it prints %q, want %q", out, want)
		}
	}
}

func TestFortranManualNoticesAFullDisk(t *testing.T) {
	t.Parallel()
	fortranPrefix(t)
	dir := t.TempDir()
	check(t, os.WriteFile(dir+"/manual.inc", manualCode(t, "## Code that writes its own files"), 0o600))
	program := compile(t, "mpifort", "fortran", "-I", dir, "-J", dir, "testdata/fortran/checks.f90", "testdata/fortran/full.f90")
	mpitest.Command(t, mpitest.Cluster{Ranks: 1, Shm: "64m"}, "env", "TMPDIR=/dev/shm", program, dir+"/store").Run()
}
