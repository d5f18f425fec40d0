package mpitest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/testing/transcript"
)

// A Job is a running MPI job. Call its methods from the test's goroutine.
type Job struct {
	t       testing.TB
	cluster Cluster
	dir     string // shared with the ranks; empty for a Command
	pid     int

	stdout, output transcript.Buffer
	awaited        int // bytes of output that WaitLine has passed
	timedOut       atomic.Bool
	done           chan struct{}
	err            error // valid once done is closed
}

// A Result is what a job left behind.
type Result struct {
	Output string // standard output and standard error together
	Stdout string

	dir   string
	ranks int
}

func launch(t testing.TB, c Cluster, dir string, argv []string) *Job {
	t.Helper()
	if binDir == "" {
		t.Fatal("mpitest: TestMain must call mpitest.Main")
	}
	j := &Job{t: t, cluster: c, dir: dir, done: make(chan struct{})}
	cmd := c.command(t, argv)
	cmd.Env = append(cmd.Env, jobEnv+"="+dir)
	cmd.Stdout, cmd.Stderr = io.MultiWriter(&j.stdout, &j.output), &j.output
	cmd.WaitDelay = 5 * time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	started := make(chan error)
	go j.supervise(cmd, started)
	check(t, <-started)
	t.Cleanup(func() {
		j.Kill()
		<-j.done
	})
	return j
}

func (j *Job) supervise(cmd *exec.Cmd, started chan<- error) {
	// Pdeathsig fires when the thread that started the job ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		started <- err
		return
	}
	j.pid = cmd.Process.Pid
	started <- nil
	timer := time.AfterFunc(j.cluster.timeout(), func() {
		j.timedOut.Store(true)
		j.Kill()
	})
	j.err = cmd.Wait()
	timer.Stop()
	close(j.done)
}

// Wait waits for the job to end. The error is nil if every rank succeeded, and
// holds the messages of Errorf and Fatalf. A timeout is never an outcome to
// expect, so it fails the test instead.
func (j *Job) Wait() (Result, error) {
	j.t.Helper()
	result, err := j.wait()
	if j.timedOut.Load() {
		j.t.Fatalf("job killed after %v: %v\noutput:\n%s", j.cluster.timeout(), err, result.Output)
	}
	return result, err
}

func (j *Job) wait() (Result, error) {
	<-j.done
	result := Result{Output: j.output.String(), Stdout: j.stdout.String(), dir: j.dir, ranks: j.cluster.Size()}
	if j.dir == "" {
		return result, j.err
	}
	failures, err := os.ReadFile(filepath.Join(j.dir, failuresFile))
	if errors.Is(err, fs.ErrNotExist) {
		return result, j.err
	}
	return result, errors.Join(j.err, err, errors.New(string(bytes.TrimSpace(failures))))
}

func (j *Job) succeed() Result {
	j.t.Helper()
	result, err := j.Wait()
	if err != nil {
		j.t.Fatalf("job failed: %v\noutput:\n%s", err, result.Output)
	}
	if testing.Verbose() && result.Output != "" {
		j.t.Logf("output:\n%s", result.Output)
	}
	return result
}

// WaitLine returns the next line of output that contains text, going on from
// the line that it returned last. It fails the test if the job ends first.
func (j *Job) WaitLine(text string) string {
	j.t.Helper()
	for {
		ended := j.ended()
		for line := range strings.Lines(j.output.String()[j.awaited:]) {
			if !strings.HasSuffix(line, "\n") && !ended {
				break
			}
			j.awaited += len(line)
			if strings.Contains(line, text) {
				return strings.TrimRight(line, "\r\n")
			}
		}
		if ended {
			result, err := j.Wait()
			j.t.Fatalf("job ended (error: %v) without printing %q\noutput:\n%s", err, text, result.Output)
		}
		time.Sleep(2 * time.Millisecond)
	}
}

func (j *Job) ended() bool {
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}

// Reports returns the one value that each rank reported, in rank order.
func Reports[T any](t testing.TB, result Result) []T {
	t.Helper()
	values := make([]T, result.ranks)
	for rank := range values {
		reports := ReportsOf[T](t, result, rank)
		if len(reports) != 1 {
			t.Fatalf("rank %d made %d reports, want 1\noutput:\n%s", rank, len(reports), result.Output)
		}
		values[rank] = reports[0]
	}
	return values
}

// ReportsOf returns all that one rank reported, in order.
func ReportsOf[T any](t testing.TB, result Result, rank int) []T {
	t.Helper()
	encoded, err := os.ReadFile(reportFile(result.dir, rank))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	check(t, err)
	var values []T
	for line := range bytes.Lines(encoded) {
		if !bytes.HasSuffix(line, []byte("\n")) {
			break // the rank was killed while it reported
		}
		var v T
		if err := json.Unmarshal(line, &v); err != nil {
			check(t, fmt.Errorf("report of rank %d: %w", rank, err))
		}
		values = append(values, v)
	}
	return values
}
