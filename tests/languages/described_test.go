package languages

import (
	"reflect"
	"testing"

	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/layout"
	"github.com/ckpt-go/ckpt/restart"
)

func TestDescriptions(t *testing.T) {
	t.Parallel()
	want := layout.Description{
		Axes: []string{"y", "x"}, Origin: []float64{10, 0.5}, Spacing: []float64{-2, 0.25},
		Attrs: map[string]string{"units": "m/s", "note": "a=b"},
	}
	expect := func(t *testing.T, program string) {
		dir := t.TempDir()
		mpitest.Command(t, mpitest.Cluster{Ranks: 1}, program, dir).Run()
		c, err := restart.Open(dir)
		check(t, err)
		if got := c.Arrays()[0].Description; !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	t.Run("C", func(t *testing.T) { expect(t, compile(t, "mpicc", "c", "testdata/c/described.c")) })
	t.Run("Fortran", func(t *testing.T) { expect(t, compileFortran(t, "described")) })
}
