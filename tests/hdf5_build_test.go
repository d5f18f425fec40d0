package tests

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
)

// The library is the one beside $PYTHON, if that has headers as conda-forge's h5py
// does, and otherwise the system's.
func TestSerialHDF5NeedsNoPkgConfig(t *testing.T) {
	mpitest.Large(t)
	mpitest.Slow(t)
	t.Setenv("PKG_CONFIG", "false")
	want, prefix := "libhdf5", filepath.Dir(filepath.Dir(os.Getenv("PYTHON")))
	if _, err := os.Stat(filepath.Join(prefix, "include", "hdf5.h")); err == nil {
		t.Setenv("CGO_CFLAGS", "-O2 -I"+prefix+"/include")
		t.Setenv("CGO_LDFLAGS", "-L"+prefix+"/lib -Wl,-rpath,"+prefix+"/lib")
		want = prefix + "/lib/libhdf5"
	}
	dir, store := t.TempDir(), t.TempDir()
	cli, exported := filepath.Join(dir, "ckpt"), filepath.Join(dir, "u.h5")
	h5Tool(t, "go", "build", "-buildvcs=false", "-tags", "hdf5serial", "-o", cli, "../cmd/ckpt")
	if libraries := h5Tool(t, "ldd", cli); !strings.Contains(libraries, want) || strings.Contains(libraries, "libmpi") {
		t.Errorf("ckpt should load %s, and no MPI:\n%s", want, libraries)
	}
	s, u := openAlone(t, store, ckpt.Options{}), wholeField(30, 30)
	saveSteps(t, s, u, 1)
	h5Tool(t, cli, "export", store, "-o", exported)
	clear(u.Data)
	must(t, s.Import(exported, u.Var()))
	must(t, u.Check(1))
}
