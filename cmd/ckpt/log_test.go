//go:build linux

package main

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/cli/health"
	"github.com/ckpt-go/ckpt/internal/cli/story"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
)

var tickAndHang = mpitest.Define("cli-tick-and-hang", func(r *mpitest.Rank, dir string) {
	store := testkit.Open(r, dir, ckpt.Options{})
	for step := 1; step <= 27; step++ {
		_, err := store.Tick(step, ckpt.Value("step", &step))
		r.Check(errors.Join(err, store.Wait()))
	}
	fmt.Println("hanging")
	time.Sleep(time.Hour)
})

func TestLogOfAKilledJob(t *testing.T) {
	dir := t.TempDir()
	job := tickAndHang.Start(t, mpitest.Cluster{Ranks: 2, Env: []string{"CKPT_INTERVAL=10", "LSB_JOBID=77"}}, dir)
	job.WaitLine("hanging")
	latest := func() story.Launch { return callJSON[launchLog](t, 0, "log", dir).Launches[0] }
	for began := time.Now(); latest().Last.Step != 27 && time.Since(began) < time.Minute; {
		time.Sleep(50 * time.Millisecond)
	}
	call(t, 0, line("log", dir), "running, last heard from")
	job.Kill()

	store, err := ckpt.Open(dir, ckpt.Options{Logger: new(testkit.Log).Logger()})
	check(t, err)
	_, err = store.Restore(ckpt.Value("step", new(int)))
	check(t, errors.Join(err, store.Close()))
	t.Log(call(t, 0, line("log", dir), "LSF 77", "2 on 1 node", "CKPT_INTERVAL=10", "27 at", "vanished", "at least 7 steps", "launch 2", "closed"))
	if report, log := callJSON[health.Report](t, 0, "report", dir), callJSON[launchLog](t, 0, "log", dir); !reflect.DeepEqual(report.Launches, log.Launches) {
		t.Errorf("report gives %+v, and log %+v", report.Launches, log.Launches)
	}
	call(t, 0, line("report", dir, "-o", "-"), "vanished", "at least 7 steps")
}

func TestLogOfALaunchThatSavedNothing(t *testing.T) {
	dir := t.TempDir()
	call(t, 0, line("log", dir), "no record of any launch")
	call(t, 0, line("log", dir, "--json"), `"launches": []`)
	call(t, exitFailed, line("log", dir+"?"), "no such file")

	t.Setenv("FLUX_JOB_ID", "<script>\x1b[2J\n")
	store, err := ckpt.Open(dir, ckpt.Options{})
	check(t, err)
	check(t, store.Close())
	call(t, 0, line("log", dir), `Flux <script>\x1b[2J\n`)
	if html := call(t, 0, line("report", dir, "-o", "-"), "&lt;script&gt;", "closed"); strings.Contains(html, "<script") || strings.Contains(html, "NaN") {
		t.Error(html)
	}
	call(t, exitFailed, line("interval", dir, "--mtbf", "10h"), "no save")
}
