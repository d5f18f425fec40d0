package onefile

import (
	"maps"
	"testing"

	"github.com/ckpt-go/ckpt/internal/team"
)

func TestStripingHints(t *testing.T) {
	for count, striping := range map[int]map[string]string{0: team.StripingHints(1<<20, 3), 7: team.StripingHints(1<<20, 7), -1: nil} {
		want := map[string]string{"own": "hint"}
		maps.Copy(want, unaggregated)
		maps.Copy(want, striping)
		if got := (Tuning{StripeSize: 1 << 20, StripeCount: count, Hints: map[string]string{"own": "hint"}}).hints(3); !maps.Equal(got, want) {
			t.Errorf("a count of %d gives %v, want %v", count, got, want)
		}
	}
}
