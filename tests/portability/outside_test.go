package portability

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
)

const module = "github.com/ckpt-go/ckpt"

// A shell runs commands in a directory, without the settings that choose this test's MPI.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func (s shell) with(env ...string) shell {
	s.env = slices.Concat(s.env, env)
	return s
}

func (s shell) try(argv ...string) (string, error) {
	cmd := exec.CommandContext(s.t.Context(), "timeout", append([]string{"600"}, argv...)...)
	flags := os.Getenv("GOFLAGS") + " -tags= -buildvcs=false" // Other flags would make Go compile everything again.
	cmd.Dir, cmd.Env = s.dir, slices.Concat(os.Environ(), []string{"GOFLAGS=" + flags, "CC=", "PKG_CONFIG_PATH="}, s.env)
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func (s shell) run(argv ...string) string {
	s.t.Helper()
	out, err := s.try(argv...)
	if err != nil {
		s.t.Fatalf("%q: %v\n%s", argv, err, out)
	}
	return out
}

// build returns the path of a new program, and the libraries that it loads.
func (s shell) build(args ...string) (program, libraries string) {
	s.t.Helper()
	program = filepath.Join(s.t.TempDir(), "program")
	s.run(append([]string{"go", "build", "-ldflags=-s", "-o", program}, args...)...)
	libraries, _ = s.try("ldd", program) // fails on a static one
	return program, libraries
}

// checkout returns a shell at the root of this module.
func checkout(t *testing.T) shell {
	mpitest.Slow(t)
	root, err := filepath.Abs("../..")
	check(t, err)
	return shell{t: t, dir: root}
}

// publish commits this checkout to a new git repository, and has Go download the module
// from there, as a user would. It returns the directory of the downloaded module.
func publish(home shell) string {
	t, repository := home.t, home.t.TempDir()
	git := home.with("GIT_DIR="+repository, "GIT_INDEX_FILE="+filepath.Join(repository, "index"), "GIT_CONFIG_GLOBAL="+os.DevNull)
	git.run("git", "init", "--bare")
	git.run("git", "--work-tree=.", "add", ".")
	git.run("git", "--work-tree=.", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "All")

	user := shell{t, t.TempDir(), []string{
		"GOPRIVATE=" + module, "GIT_ALLOW_PROTOCOL=file", "GOPROXY=off", "GOSUMDB=off",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		"GOMODCACHE=" + t.TempDir(), "GOFLAGS=-modcacherw",
	}}
	var downloaded struct{ Dir string }
	check(t, json.Unmarshal([]byte(user.run("go", "mod", "download", "-json", module+"@latest")), &downloaded))
	return downloaded.Dir
}

// If the downloaded module has every source file, it builds as the checkout does. So
// TestOutsideModule can build against the checkout, whose packages Go has cached.
func TestDownloadedModuleIsComplete(t *testing.T) {
	mpitest.Large(t)
	home := checkout(t)
	downloaded := publish(home)
	var template string
	for _, kind := range []string{"Go", "Cgo", "IgnoredGo", "IgnoredOther", "C", "H", "S", "Embed"} {
		template += "{{range ." + kind + "Files}}{{$.ImportPath}}/{{.}}\n{{end}}"
	}
	files := strings.Fields(home.run("go", "list", "-f", template, "./..."))
	if !slices.Contains(files, module+"/mpi/binding.h") {
		t.Fatalf("go list names only %v", files)
	}
	for _, file := range files {
		if _, err := os.Stat(downloaded + strings.TrimPrefix(file, module)); err != nil {
			t.Errorf("a user who downloads the module does not get %s: %v", file, err)
		}
	}
}

// outside returns a shell in a new module that depends on this checkout. Its other
// dependencies come from the modules that have been downloaded already.
func outside(t *testing.T) shell {
	home := checkout(t)
	s := shell{t, t.TempDir(), []string{"GOPROXY=file://" + home.run("go", "env", "GOMODCACHE") + "/cache/download", "GOSUMDB=off"}}
	check(t, os.CopyFS(s.dir, os.DirFS("testdata")))
	s.run("go", "mod", "init", "example.com/outside")
	s.run("go", "mod", "edit", "-replace="+module+"="+home.dir)
	s.run("go", "get", module+"@v0.0.0")
	return s
}

// saveAlone runs the solver without a launcher, so it works with any MPI.
func saveAlone(s shell, solver string) (dir string) {
	s.t.Helper()
	dir = s.t.TempDir()
	s.run("scripts/isolated.sh", "env", "MPIRUN="+solver, "scripts/mpirun.sh", dir)
	return dir
}

// A solver in another module saves, and programs that are built without cgo read its checkpoints.
func TestOutsideModule(t *testing.T) {
	mpitest.Large(t)
	home, s := checkout(t), outside(t)
	solver, libraries := s.build("./solver")
	if !strings.Contains(libraries, "libmpi.") || strings.Contains(libraries, "hdf5") {
		t.Errorf("a program without the HDF5 layout loads:\n%s", libraries)
	}
	launched := t.TempDir()
	mpitest.Command(t, mpitest.Cluster{Ranks: 2}, solver, launched).Run()

	reader, _ := s.with("CGO_ENABLED=0").build("./reader")
	for dir, want := range map[string]string{launched: "step 7 of 2 ranks: <nil>", saveAlone(home, solver): "step 7 of 1 ranks: <nil>"} {
		if got := s.run(reader, dir); got != want {
			t.Errorf("the reader says %q, want %q", got, want)
		}
	}
	cli, libraries := home.with("CGO_ENABLED=0").build("./cmd/ckpt")
	home.run(cli, "verify", launched)
	if strings.Contains(libraries, ".so") {
		t.Errorf("without cgo, ckpt loads:\n%s", libraries)
	}
}

func TestSerialHDF5(t *testing.T) {
	mpitest.Large(t)
	s := checkout(t)
	s.run("go", "build", "-tags", "hdf5serial", "./shared/hdf5")
	if _, libraries := s.build("-tags", "hdf5serial", "./cmd/ckpt"); !strings.Contains(libraries, "hdf5_serial") || strings.Contains(libraries, "libmpi") {
		t.Errorf("ckpt loads:\n%s", libraries)
	}
}

func TestCompilerWrapperChoosesTheMPI(t *testing.T) {
	mpitest.Large(t)
	s := checkout(t).with("CC=mpicc.mpich")
	if _, err := exec.LookPath("mpicc.mpich"); err != nil {
		t.Skip("needs MPICH beside Open MPI (scripts/deps.sh mpich)")
	}
	solver, libraries := s.build("-tags", "mpicc", "./tests/portability/testdata/solver")
	if !strings.Contains(libraries, "libmpich.") || strings.Contains(libraries, "libmpi.") {
		t.Errorf("the solver loads:\n%s", libraries)
	}
	if dir := saveAlone(s, solver); s.run("ls", dir) == "" {
		t.Error("the solver saved nothing")
	}
}
