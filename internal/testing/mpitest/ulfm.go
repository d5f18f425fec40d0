package mpitest

import (
	"bytes"
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

const tolerantLauncher = `#!/bin/sh
exec "$PLAIN_MPIRUN" --with-ft ulfm --mca coll ^han,ucc,hcoll,cuda --mca async_mpi_finalize 1 "$@"
`

// FaultTolerant returns a cluster like c whose job survives a dead rank. If the
// MPI is not Open MPI 5, it returns c and false.
func FaultTolerant(t testing.TB, c Cluster) (Cluster, bool) {
	t.Helper()
	version, err := exec.Command(filepath.Join(scripts, "mpirun.sh"), "--version").Output()
	check(t, err)
	if !bytes.Contains(version, []byte("(Open MPI) 5.")) {
		return c, false
	}
	launcher := filepath.Join(t.TempDir(), "mpirun")
	check(t, os.WriteFile(launcher, []byte(tolerantLauncher), 0o700))
	c.Env = append(slices.Clone(c.Env), "PLAIN_MPIRUN="+cmp.Or(os.Getenv("MPIRUN"), "mpirun"), "MPIRUN="+launcher)
	return c, true
}
