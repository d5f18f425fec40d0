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

func TestSurvivesKillsAndConservesAtomsAndEnergy(t *testing.T) {
	var first float64
	checksums := map[uint64]bool{}
	for i, state := range killtest.Run(t, 15, "-n", "10") {
		var step, atoms int
		var energy float64
		var checksum uint64
		if _, err := fmt.Sscanf(state, "%d: %d atoms, energy %f, checksum %x", &step, &atoms, &energy, &checksum); err != nil {
			t.Fatalf("%q: %v", state, err)
		}
		if i == 0 {
			first = energy
		}
		if atoms != 1000 || math.Abs(energy-first) > 0.01 || checksums[checksum] {
			t.Errorf("step %s, after an energy of %v", state, first)
		}
		checksums[checksum] = true
	}
}

func TestPassesTheDrill(t *testing.T) {
	drilltest.Pass(t, mpitest.Build(t, "."), "-n", "8", "-steps", "49", "-every", "7")
}
