package mpitest

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

// Preload compiles a C file that wraps MPI calls, and returns the library's path
// for LD_PRELOAD. The library is not linked to MPI, so that the launcher can load
// it too; it may therefore call MPI's functions, but name none of its handles.
func Preload(t testing.TB, source string) string {
	t.Helper()
	dir := t.TempDir()
	object, library := filepath.Join(dir, "preload.o"), filepath.Join(dir, "preload.so")
	for _, argv := range [][]string{
		append(mpiCompiler(), "-Wall", "-Wextra", "-Werror", "-O2", "-fPIC", "-c", "-o", object, source),
		{"cc", "-shared", "-Wl,-z,lazy", "-o", library, object},
	} {
		if out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("mpitest: %v: %v\n%s", argv, err, out)
		}
	}
	return library
}

// mpiCompiler returns the compiler wrapper of the MPI that the test is built with.
func mpiCompiler() []string {
	wrapper := "mpicc"
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(buildFlags(info), "-tags=mpich") {
		wrapper = "mpicc.mpich"
	}
	if cc := os.Getenv("CC"); !slices.Contains([]string{"cc", "gcc", "clang"}, cc) {
		wrapper = cmp.Or(cc, wrapper)
	}
	return strings.Fields(wrapper)
}
