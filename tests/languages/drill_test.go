package languages

import (
	"testing"

	"github.com/ckpt-go/ckpt/internal/testing/drilltest"
)

func TestCExamplePassesTheDrill(t *testing.T) {
	t.Parallel()
	drilltest.Pass(t, compile(t, "mpicc", "c", "-std=c99", "-pedantic", root+"/examples/c/heat.c"), "-n", "32", "-steps", "1000", "-every", "67")
}

func TestFortranExamplePassesTheDrill(t *testing.T) {
	t.Parallel()
	drilltest.Pass(t, fortranExample(t), "-n", "32", "-steps", "1000", "-every", "67")
}

func TestPythonExamplePassesTheDrill(t *testing.T) {
	t.Parallel()
	drilltest.Pass(t, python(t, root+"/examples/python/heat.py", "-n", "16", "-steps", "600", "-every", "37")...)
}
