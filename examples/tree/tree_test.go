package main

import (
	"testing"

	"github.com/ckpt-go/ckpt/internal/testing/drilltest"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
)

func TestMain(m *testing.M) { mpitest.Main(m) }

func TestPassesTheDrill(t *testing.T) {
	drilltest.PassOnTwoRanks(t, mpitest.Build(t, "."), "-n", "200", "-steps", "150", "-every", "13")
}
