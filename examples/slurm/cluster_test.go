package slurm

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
)

var (
	cluster = flag.Bool("cluster", false, "also run the script on real Slurm, which needs root and takes about a minute")
	solver  = flag.String("solver", "", "the built solver; the test sets it as it enters the cluster")
	work    = flag.String("work", "", "a directory that all nodes see; likewise")
)

// TestRequeue has Slurm signal a job ahead of its limit, and run it again.
func TestRequeue(t *testing.T) {
	switch {
	case !*cluster:
		t.Skip("needs -cluster: make test-cluster")
	case *solver == "":
		enterCluster(t)
		return
	}
	// The first run has no end in reach, so it cannot finish before the signal.
	steps, log := filepath.Join(*work, "steps"), filepath.Join(*work, "job.log")
	must(t, os.WriteFile(steps, []byte("1000000000"), 0o600))
	// One rank is slow to exit, and KillOnBadExit would have its death be srun's status.
	const launch = `echo "deadline ${CKPT_DEADLINE:-$SLURM_JOB_END_TIME}"; trap : USR2
		"$0" -dir "$1" -n 40 -every 1000 -steps "$(cat "$2")"
		status=$?; [ "$SLURM_PROCID" != 3 ] || sleep 3; exit $status`
	submitted := time.Now().Unix()
	// Slurm looks for signals that are due twice a minute, and sends them early.
	id := output(t, "sbatch", "--parsable", "--time=10", "--signal=USR2@595", "--output", log,
		"job.sbatch", "sh", "-c", launch, *solver, filepath.Join(*work, "job"), steps)

	stopped := awaitNumber(t, log, `stopped at step (\d+): signal`)
	last := strconv.Itoa(stopped + 100)
	must(t, os.WriteFile(steps, []byte(last), 0o600))
	if left := awaitNumber(t, log, `deadline (\d+)`) - int(submitted); left < 600 || left > 660 {
		t.Errorf("a job of 10 minutes has its deadline after %d s", left)
	}
	reference := output(t, *solver, "-dir", filepath.Join(*work, "reference"), "-n", "40", "-every", "0", "-steps", last)
	want := reference[strings.LastIndexByte(reference, '\n')+1:]

	if resumed := awaitNumber(t, log, `resumed from step (\d+) on 4 ranks`); resumed != stopped {
		t.Errorf("it stopped at step %d and resumed from %d", stopped, resumed)
	}
	await(t, log, "the job's end", func(string) bool { return output(t, "squeue", "-h") == "" })
	text, err := os.ReadFile(log)
	must(t, err)
	if !strings.Contains(want, "checksum") || !strings.Contains(string(text), want) || !strings.Contains(string(text), "starting on 4 ranks") {
		t.Errorf("the log lacks the first run, or %q:\n%s", want, text)
	}
	if job := output(t, "scontrol", "show", "job", id); !strings.Contains(job, "JobState=COMPLETED") || strings.Contains(job, "Restarts=0") {
		t.Errorf("the job was not requeued and completed:\n%s", job)
	}
	t.Logf("signalled at step %d; both runs end with %q", stopped, want)
}

// enterCluster runs the test again, on the head of a cluster of its own.
func enterCluster(t *testing.T) {
	self, err := os.Executable()
	must(t, err)
	// mpirun.sh lends its settings to the ranks that srun starts.
	cmd := command(t, []string{"SLURM_MPI_TYPE=pmix", "MPIRUN=" + self},
		"../../scripts/cluster.sh", "--nodes", "2", "--slurm", "../../scripts/mpirun.sh",
		"-test.run=^"+t.Name()+"$", "-test.v", "-cluster", "-solver", mpitest.Build(t, "../heat"), "-work", t.TempDir())
	out, err := cmd.CombinedOutput()
	t.Logf("on the cluster:\n%s", out)
	must(t, err)
}

func output(t *testing.T, argv ...string) string {
	t.Helper()
	cmd := command(t, nil, argv...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", argv[0], err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func await(t *testing.T, log, what string, done func(text string) bool) {
	t.Helper()
	for began := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		text, _ := os.ReadFile(log) // it appears when the job starts
		if done(string(text)) {
			return
		}
		if time.Since(began) > 90*time.Second {
			t.Fatalf("waited in vain for %s:\n%s\n%s", what, text, output(t, "scontrol", "show", "job"))
		}
	}
}

// awaitNumber returns the number in the first line of the log that matches pattern.
func awaitNumber(t *testing.T, log, pattern string) (n int) {
	t.Helper()
	line := regexp.MustCompile(pattern + `\n`)
	await(t, log, pattern, func(text string) bool {
		match := line.FindStringSubmatch(text)
		if match != nil {
			_, err := fmt.Sscan(match[1], &n)
			must(t, err)
		}
		return match != nil
	})
	return n
}
