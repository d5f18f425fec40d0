package portability

import (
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
	cmd.Dir, cmd.Env = s.dir, slices.Concat(os.Environ(), []string{"GOFLAGS=-buildvcs=false", "CC=", "PKG_CONFIG_PATH="}, s.env)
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
	s.run(append([]string{"go", "build", "-o", program}, args...)...)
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

// outside returns a shell in a new module, whose only sources are a git
// repository of this checkout and the modules that are downloaded already.
func outside(t *testing.T) shell {
	home, repository := checkout(t), t.TempDir()
	git := home.with("GIT_DIR="+repository, "GIT_INDEX_FILE="+filepath.Join(repository, "index"), "GIT_CONFIG_GLOBAL="+os.DevNull)
	git.run("git", "init", "--bare")
	git.run("git", "--work-tree=.", "add", ".")
	git.run("git", "--work-tree=.", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "All")

	s := shell{t, t.TempDir(), []string{
		"GOPRIVATE=" + module, "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		"GOPROXY=file://" + home.run("go", "env", "GOMODCACHE") + "/cache/download", "GOSUMDB=off",
		"GOMODCACHE=" + t.TempDir(), "GOFLAGS=-buildvcs=false -modcacherw",
	}}
	check(t, os.CopyFS(s.dir, os.DirFS("testdata")))
	s.run("go", "mod", "init", "example.com/outside")
	s.run("go", "get", module)
	return s
}

func TestOutsideModule(t *testing.T) {
	s, dir := outside(t), t.TempDir()
	solver, libraries := s.build("./solver")
	if !strings.Contains(libraries, "libmpi.") || strings.Contains(libraries, "hdf5") {
		t.Errorf("a program without the HDF5 layout loads:\n%s", libraries)
	}
	mpitest.Command(t, mpitest.Cluster{Ranks: 2}, solver, dir).Run()
	reader, _ := s.build("./reader")
	if got := s.run(reader, dir); got != "step 7 of 2 ranks: <nil>" {
		t.Errorf("the reader says %q", got)
	}
}

// saveAlone runs the solver without a launcher, so any MPI serves.
func saveAlone(s shell, solver string) (dir string) {
	s.t.Helper()
	dir = s.t.TempDir()
	s.run("scripts/isolated.sh", "env", "MPIRUN="+solver, "scripts/mpirun.sh", dir)
	return dir
}

func TestWithoutCgo(t *testing.T) {
	s := checkout(t)
	solver, _ := s.build("./tests/portability/testdata/solver")
	dir := saveAlone(s, solver)
	s = s.with("CGO_ENABLED=0")
	reader, _ := s.build("./tests/portability/testdata/reader")
	if got := s.run(reader, dir); got != "step 7 of 1 ranks: <nil>" {
		t.Errorf("the reader says %q", got)
	}
	cli, libraries := s.build("./cmd/ckpt")
	if s.run(cli, "verify", dir); strings.Contains(libraries, ".so") {
		t.Errorf("ckpt loads:\n%s", libraries)
	}
}

func TestReadersBuildForOtherSystems(t *testing.T) {
	mpitest.Slow(t)
	for _, system := range [][]string{{"GOOS=windows", "GOARCH=amd64"}, {"GOOS=darwin", "GOARCH=arm64"}} {
		checkout(t).with(system...).with("CGO_ENABLED=0").run("go", "build", "./restart", "./cmd/ckpt")
	}
}

func TestSerialHDF5(t *testing.T) {
	s := checkout(t)
	s.run("go", "build", "-tags", "hdf5serial", "./shared/hdf5")
	if _, libraries := s.build("-tags", "hdf5serial", "./cmd/ckpt"); !strings.Contains(libraries, "hdf5_serial") || strings.Contains(libraries, "libmpi") {
		t.Errorf("ckpt loads:\n%s", libraries)
	}
}

func TestCompilerWrapperChoosesTheMPI(t *testing.T) {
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
