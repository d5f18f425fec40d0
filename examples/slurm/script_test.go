// Package slurm tests job.sbatch.
package slurm

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

func TestMain(m *testing.M) { mpitest.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// command returns a command that has a time limit, and none of the user's settings.
func command(t *testing.T, env []string, argv ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "CKPT_") || strings.HasPrefix(v, "SLURM_JOB_")
	}), env...)
	cmd.WaitDelay = time.Second
	return cmd
}

// srun stands in for Slurm's. It sends $SIGNAL to the task alone, as Slurm does
// with cgroups, once there is a checkpoint in $STORE. It can report a wrong $STATUS.
const srun = `"$@" &
if [ -n "$SIGNAL" ]; then
	until grep -qs save "$STORE/history.jsonl"; do sleep 0.05; done
	kill -"$SIGNAL" $!
fi
wait $!
exit ${STATUS:-$?}`

// TestScript runs the script and the solver, with stand-ins for Slurm's commands.
func TestScript(t *testing.T) {
	heat, bin := mpitest.Build(t, "../heat"), t.TempDir()
	for name, body := range map[string]string{"srun": srun, "squeue": `echo "$QUEUE"`, "scontrol": `echo scontrol "$@"`} {
		must(t, os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\n"+body+"\n"), 0o700))
	}
	now := time.Now().Unix()
	for _, c := range []struct {
		name, want             string
		env                    []string
		halt, endless, requeue bool
		status                 int
	}{
		{name: "finishes in time", env: []string{fmt.Sprint("QUEUE=1:00:00 ", now+3600)}, want: "checksum"},
		{name: "has no limit", env: []string{"QUEUE=UNLIMITED NONE"}, want: "checksum"},
		{name: "asks squeue", env: []string{fmt.Sprint("QUEUE=1:00 ", now)}, want: ": deadline", requeue: true},
		{name: "is told its end", env: []string{fmt.Sprint("SLURM_JOB_END_TIME=", now)}, want: ": deadline", requeue: true},
		{name: "gives up", env: []string{fmt.Sprint("CKPT_DEADLINE=", now), "SLURM_RESTART_COUNT=100"}, want: "giving up", status: 75},
		{name: "is signalled", env: []string{"SIGNAL=USR2", "CKPT_INTERVAL=1"}, endless: true, want: ": signal", requeue: true},
		{name: "has its own signal", env: []string{"SIGNAL=ALRM", "CKPT_SIGNALS=usr2,SIGALRM", "CKPT_INTERVAL=1"}, endless: true, want: ": signal", requeue: true},
		{name: "has a rank killed as it exits", env: []string{fmt.Sprint("CKPT_DEADLINE=", now), "STATUS=137"}, want: ": deadline", requeue: true},
		{name: "has a rank that fails as the others stop", env: []string{fmt.Sprint("CKPT_DEADLINE=", now), "STATUS=1"}, want: ": deadline", status: 1},
		{name: "is halted", halt: true, endless: true, want: ": halt"},
		{name: "fails", env: []string{"CKPT_KEEP=0"}, want: "CKPT_KEEP", status: 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir, steps := t.TempDir(), "20"
			if c.halt {
				must(t, tier.RequestHalt(directory.Store{FS: vfs.Default, Dir: dir}))
			}
			if c.endless {
				steps = "1000000000"
			}
			env := append([]string{"SLURM_JOB_ID=7", "STORE=" + dir, "PATH=" + bin + ":" + os.Getenv("PATH")}, c.env...)
			cmd := command(t, env, "../../scripts/mpirun.sh", "./job.sbatch", heat, "-dir", dir, "-n", "8", "-steps", steps, "-every", "0")
			cmd.Env = append(cmd.Env, "MPIRUN=bash") // only for the settings that start MPI quickly
			out, _ := cmd.CombinedOutput()
			if left, _ := filepath.Glob(".requeue*"); len(left) > 0 {
				t.Errorf("it leaves %v", left)
			}
			requeued := strings.Contains(string(out), "scontrol requeue 7\n")
			if status := cmd.ProcessState.ExitCode(); status != c.status || requeued != c.requeue || !strings.Contains(string(out), c.want) {
				t.Errorf("status %d and requeue %v, want %d, %v and %q:\n%s", status, requeued, c.status, c.requeue, c.want, out)
			}
		})
	}
}
