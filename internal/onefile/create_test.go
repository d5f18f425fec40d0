package onefile

import (
	"maps"
	"testing"

	"github.com/ckpt-go/ckpt/mpiio"
)

func TestStripingHints(t *testing.T) {
	for count, striping := range map[int]mpiio.Hints{0: mpiio.Striping(1<<20, 3), 7: mpiio.Striping(1<<20, 7), -1: nil} {
		want := mpiio.Hints{"own": "hint"}
		maps.Copy(want, unaggregated)
		maps.Copy(want, striping)
		if got := (Tuning{StripeSize: 1 << 20, StripeCount: count, Hints: mpiio.Hints{"own": "hint"}}).hints(3); !maps.Equal(got, want) {
			t.Errorf("a count of %d gives %v, want %v", count, got, want)
		}
	}
}
