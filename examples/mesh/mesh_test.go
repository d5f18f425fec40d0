package main

import (
	"fmt"
	"math"
	"testing"

	"github.com/ckpt-go/ckpt/internal/testing/drilltest"
	"github.com/ckpt-go/ckpt/internal/testing/killtest"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
)

func TestMain(m *testing.M) { mpitest.Main(m) }

func TestSurvivesKillsWhileHeatSpreadsAndIsConserved(t *testing.T) {
	first, before := 0.0, math.Inf(1)
	for i, state := range killtest.Run(t, 200, "-n", "60") {
		var step int
		var heat, peak float64
		if _, err := fmt.Sscanf(state, "%d: heat %f, peak %f,", &step, &heat, &peak); err != nil {
			t.Fatalf("%q: %v", state, err)
		}
		if i == 0 {
			first = heat
		}
		if math.Abs(heat-first) > 0.001 || peak >= before {
			t.Errorf("step %s, after a heat of %v and a peak of %v", state, first, before)
		}
		before = peak
	}
}

func TestPassesTheDrill(t *testing.T) {
	drilltest.Pass(t, mpitest.Build(t, "."), "-n", "60", "-steps", "1500", "-every", "101")
}
