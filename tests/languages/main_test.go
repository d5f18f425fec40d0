// Package languages tests ckpt as programs in C, C++, Fortran and Python use it: installed under a
// prefix, and run by mpirun. $MPICC chooses the MPI, as it does for make install.
package languages

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
)

func TestMain(m *testing.M) { mpitest.Main(m) }

const root = "../.."

// mpiCompiler returns the MPI's compiler of the given name, such as mpicxx.
func mpiCompiler(name string) string {
	dir, mpicc := filepath.Split(cmp.Or(os.Getenv("MPICC"), "mpicc"))
	return dir + strings.Replace(mpicc, "mpicc", name, 1)
}

// run runs a program that is no MPI job, with more variables in its environment, and returns its output.
func run(t testing.TB, env []string, argv ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env = append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", argv, err, out)
	}
	return string(out)
}

var made sync.Map // a name to the *sync.Mutex that guards its making

// once returns the path of a file or directory that all tests share. The first to ask creates it.
func once(t testing.TB, name string, create func(path string)) string {
	t.Helper()
	mu, _ := made.LoadOrStore(name, new(sync.Mutex))
	mu.(*sync.Mutex).Lock()
	defer mu.(*sync.Mutex).Unlock()
	path := filepath.Join(mpitest.SharedDir(), name)
	if _, err := os.Stat(path + ".done"); err != nil {
		create(path)
		check(t, os.WriteFile(path+".done", nil, 0o600))
	}
	return path
}

// installed returns the prefix that has a part of scripts/install.sh. Its warnings are errors.
func installed(t testing.TB, part string) string {
	t.Helper()
	if part != "c" {
		installed(t, "c")
	}
	prefix := filepath.Join(mpitest.SharedDir(), "prefix")
	once(t, "part-"+part, func(string) {
		run(t, []string{"CFLAGS=-Werror", "FFLAGS=-Wall -Wextra -Werror"}, root+"/scripts/install.sh", prefix, part)
	})
	return prefix
}

// compile builds a program with an MPI compiler, such as mpicc, against a part of scripts/install.sh.
// Args are its sources and flags, and the last of them is its main source. Warnings are errors.
func compile(t testing.TB, compiler, part string, args ...string) (program string) {
	t.Helper()
	pkg := strings.TrimSuffix("ckpt-"+part, "-c")
	flags := run(t, []string{"PKG_CONFIG_PATH=" + installed(t, part) + "/lib/pkgconfig"}, "pkg-config", "--cflags", "--libs", pkg)
	name := fmt.Sprint(compiler, strings.NewReplacer("/", "-", ".", "-").Replace("-"+args[len(args)-1]))
	return once(t, name, func(path string) {
		argv := []string{mpiCompiler(compiler), "-O1", "-g", "-Wall", "-Wextra", "-Werror", "-o", path}
		run(t, nil, slices.Concat(argv, args, strings.Fields(flags))...)
	})
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
