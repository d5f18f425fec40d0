package restart_test

import (
	"errors"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/testing/memfs"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
	"github.com/ckpt-go/ckpt/restart"
)

const store, older, newest = "/run", "/run/ckpt-00000001", "/run/ckpt-00000002"

var shape = []int{6, 9, 7}

// cellsOf returns the elements that a box of the variable u has at a step.
func cellsOf[T float32 | float64](step int, box layout.Box) []T {
	cells := make([]T, box.Len())
	for n := range cells {
		cells[n] = T(1000*step + grid.Ordinal(layout.Whole(shape), grid.Position(box, n)))
	}
	return cells
}

// saveSteps makes a store in memory, which replaces the default file system during the test.
func saveSteps(t *testing.T, steps ...int) memfs.Shell {
	t.Helper()
	disk, before := memfs.New(nil), vfs.Default
	vfs.Default = disk.Process("n1")
	t.Cleanup(func() { vfs.Default = before })
	s, err := ckpt.Open(store, ckpt.Options{Logger: slog.New(slog.DiscardHandler)})
	check(t, err)
	for _, step := range steps {
		vars := []ckpt.Var{
			ckpt.Value("labels", &map[string]int{"step": step}),
			ckpt.Keyed("mass", []int64{7, 3}, []float64{0.5, 1.5}),
			ckpt.Array("sparse", []int64{1, 2}, []int{5}, grid.Span(1, 3)).Sparse(),
		}
		for part := range 12 {
			box := layout.Split(shape, 12, part)
			vars = append(vars, ckpt.Array("u", cellsOf[float32](step, box), shape, box))
		}
		check(t, s.Save(step, vars...))
	}
	check(t, s.Close())
	return disk.Shell("n1")
}

func open(t *testing.T, dir string) *restart.Checkpoint {
	t.Helper()
	c, err := restart.Open(dir)
	check(t, err)
	return c
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, target error, text string) {
	t.Helper()
	if !errors.Is(err, target) || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want %v with %q", err, target, text)
	}
}

func TestOpenTakesACheckpointOrAStoresNewest(t *testing.T) {
	shell := saveSteps(t, 10, 20)
	if dirs, err := restart.List(store); err != nil || !slices.Equal(dirs, []string{newest, older}) {
		t.Errorf("List gave %q, %v", dirs, err)
	}
	check(t, shell.CopyTree(older, "/copy"))
	for dir, step := range map[string]int{store: 20, older: 10, "/copy": 10} {
		if c := open(t, dir); c.Step() != step || c.Ranks() != 1 {
			t.Errorf("%s opens %s, with step %d of %d ranks", dir, c.Dir(), c.Step(), c.Ranks())
		}
	}
}

func TestAnyBoxIsReadAndConverted(t *testing.T) {
	saveSteps(t, 3)
	c, rng := open(t, store), rand.New(rand.NewPCG(1, 1))
	for _, a := range c.Arrays() {
		clear(a.Shape) // The caller owns the result, so this must do no harm.
	}
	for range 200 {
		box := layout.Whole(shape)
		for i, n := range shape {
			box.Offset[i] = rng.IntN(n)
			box.Size[i] = rng.IntN(n - box.Offset[i] + 1)
		}
		got := make([]float64, box.Len())
		check(t, restart.Read(got, c, "u", box))
		if !slices.Equal(got, cellsOf[float64](3, box)) {
			t.Fatalf("box %v holds %v", box, got)
		}
	}
}

func TestValuesKeysAndHoles(t *testing.T) {
	saveSteps(t, 3)
	c := open(t, store)
	var labels map[string]int
	keys, sparse := make([]int64, 2), []int64{9, 9, 9, 9, 9}
	check(t, errors.Join(
		restart.ReadValue(&labels, c, "labels"),
		restart.ReadPart(keys, c, "mass", layout.PartKeys, grid.Span(0, 2)),
		restart.Read(sparse, c, "sparse", grid.Span(0, 5))))
	if labels["step"] != 3 || !slices.Equal(keys, []int64{7, 3}) || !slices.Equal(sparse, []int64{9, 1, 2, 9, 9}) {
		t.Errorf("read %v, %v and %v", labels, keys, sparse)
	}
}

func TestWrongRequestsAreMismatches(t *testing.T) {
	saveSteps(t, 3)
	c, one := open(t, store), make([]float64, 1)
	for text, err := range map[string]error{
		`no variable "v"`:       restart.Read(one, c, "v", grid.Span(0, 1)),
		"no keys of a variable": restart.ReadPart(one, c, "u", layout.PartKeys, grid.Span(0, 1)),
		"lies outside shape":    restart.Read(one, c, "mass", grid.Span(2, 3)),
		"the slice has 1":       restart.Read(one, c, "mass", grid.Span(0, 2)),
		"float32":               restart.Read(make([]float32, 1), c, "mass", grid.Span(0, 1)),
		"not as a value":        restart.ReadValue(new(int), c, "u"),
		`variable "labels"`:     restart.ReadValue(new(int), c, "labels"),
	} {
		wantError(t, err, restart.ErrMismatch, text)
	}
}

func TestDamageIsReportedWithoutFallingBack(t *testing.T) {
	shell := saveSteps(t, 10, 20)
	check(t, open(t, store).Verify())
	data := shell.Glob(newest, "*.dat")[0]
	for _, offset := range []int64{0, -1} { // These lie in a chunk and in the index.
		check(t, shell.Flip(data, offset))
		wantError(t, open(t, store).Verify(), restart.ErrCorrupt, data)
		check(t, shell.Flip(data, offset))
	}
	check(t, shell.Remove(newest+"/manifest.json"))
	for _, dir := range []string{store, newest} {
		_, err := restart.Open(dir)
		wantError(t, err, restart.ErrCorrupt, "manifest.json")
	}
}

func TestOnlyAStoreThatNeverCommittedIsEmpty(t *testing.T) {
	saveSteps(t)
	_, err := restart.Open(store)
	wantError(t, err, restart.ErrNoCheckpoint, store)
	_, err = restart.Open("/absent")
	wantError(t, err, fs.ErrNotExist, "/absent")

	check(t, saveSteps(t, 10).RemoveAll(older))
	_, err = restart.Open(store)
	wantError(t, err, restart.ErrCorrupt, "have been removed")
}

func TestWorkingDirectoryWithoutItsManifestIsDamaged(t *testing.T) {
	dir := filepath.Join(t.TempDir(), filepath.Base(newest))
	check(t, os.Mkdir(dir, 0o777))
	t.Chdir(dir)
	_, err := restart.Open(".")
	wantError(t, err, restart.ErrCorrupt, "manifest.json")
}

func TestURLNeedsAnImport(t *testing.T) {
	_, openErr := restart.Open("s3://bucket/run")
	_, listErr := restart.List("s3://bucket/run")
	for _, err := range []error{openErr, listErr} {
		if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), `import _ "github.com/ckpt-go/ckpt/s3"`) {
			t.Errorf("got %v", err)
		}
	}
}
