package bench

import (
	"math"
	"testing"
)

func TestWithinKeepsTheGuarantee(t *testing.T) {
	nan := math.NaN()
	for _, c := range []struct {
		exact, restored, bound float64
		want                   bool
	}{
		{1, 1.5, 0.5, true}, {1, 1.5, 0.49, false}, {0.25, 0, 0.5, true}, {0, 0.25, 0.5, false}, {0, math.Copysign(0, -1), 1, false},
		{nan, nan, 1, true}, {nan, 1, 1, false}, {1, nan, 1, false}, {-1e34, -1e34, 0, true}, {1e20, 2e20, 1e30, false},
	} {
		if got := within(memoryOf([]float64{7, c.exact}), memoryOf([]float64{7, c.restored}), 8, c.bound); got != c.want {
			t.Errorf("%+v gives %v", c, got)
		}
	}
}
