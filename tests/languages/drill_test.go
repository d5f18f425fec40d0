package languages

import (
	"slices"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/cli/drill"
	"github.com/ckpt-go/ckpt/internal/testing/drilltest"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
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

// A stop would renumber the later checkpoints of such a program, which must not count against it.
func TestSCRProgramPassesTheDrill(t *testing.T) {
	t.Parallel()
	mpitest.Slow(t)
	solver := compile(t, "mpicxx", "scr", "-DOMPI_SKIP_MPICXX", "testdata/scr/solver.c")
	report, err := drill.Options{
		Command: slices.Concat(mpitest.Launcher(t, "1"), []string{"env", "SCR_PREFIX={dir}", "SCR_CHECKPOINT_INTERVAL=20", solver, "{dir}", "400"}),
		Work:    t.TempDir(), Every: 1, Kills: 1, Signals: 1, Limit: time.Minute, Logf: t.Logf,
	}.Run(t.Context())
	if err != nil || report.Verdict != drill.Pass {
		t.Errorf("error %v, verdict %s: %s", err, report.Verdict, report.Summary)
	}
}
