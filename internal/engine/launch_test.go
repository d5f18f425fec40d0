package engine_test

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/cli/story"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
)

func storeOn(c *simjob.Cluster) directory.Store {
	return directory.Store{FS: c.Shell(), Dir: simjob.Dir}
}

// stories returns the launches as the host of rank 0 sees them.
func stories(c *simjob.Cluster) []story.Launch {
	launches, err := story.Read(storeOn(c), "n1", c.Clock.Now())
	c.Must(err)
	return launches
}

func wantStory(t *testing.T, l story.Launch, ending string, texts ...string) {
	t.Helper()
	told := fmt.Sprint(l.Lines())
	for _, text := range texts {
		if !strings.Contains(told, text) {
			t.Errorf("the story lacks %q: %s", text, told)
		}
	}
	if l.Ending != ending {
		t.Errorf("the ending is %s, want %s: %s", l.Ending, ending, told)
	}
}

// tickTo takes steps of a minute, and waits until a heartbeat has told of the last.
func (l *loop) tickTo(last int) {
	l.Must(l.until(time.Minute, func() bool { return l.step == last }))
	eventually(l.T, "a heartbeat", func() bool {
		l.Clock.Advance(10 * time.Millisecond)
		all := stories(l.Cluster)
		at := all[len(all)-1].Last
		return at != nil && at.Step == last
	})
}

func TestLaunchThatClosesTellsWhoItWas(t *testing.T) {
	c := simjob.NewCluster(t, *seed)
	j := c.Open(simjob.Spec{Hosts: []string{"n1", "n2", "n1", "n4"}, Env: map[string]string{"SLURM_JOB_ID": "4242", "CKPT_KEEP": "5"}})
	_, err := j.Restore()
	wantError(t, err, errs.ErrNoCheckpoint)
	c.Must(j.Close())

	j = c.Open(simjob.Spec{})
	_, err = j.Restore()
	wantError(t, err, errs.ErrNoCheckpoint) // a launch that saved nothing leaves a fresh start
	saveSteps(j, 3)
	c.Must(j.Close())

	wantPeek(c, 3)
	guest := c.Open(simjob.Spec{Options: setup.Options{Guest: true}})
	wantRestore(guest, 3)
	c.Must(guest.Close())
	all := stories(c)
	if len(all) != 2 || all[1].Number != 2 {
		t.Fatalf("got %+v", all)
	}
	wantStory(t, all[0], story.Closed, "Slurm 4242", "4 on 3 nodes: n[1-2,4]", "CKPT_KEEP=5", "restored nothing", "lost nothing")
	wantStory(t, all[1], story.Closed, "last save step 3", "lost nothing")
}

func TestLaunchThatTickStops(t *testing.T) {
	for _, reason := range []string{"signal", "deadline", "halt"} {
		for _, closes := range []bool{true, false} {
			c, spec := simjob.NewCluster(t, *seed), simjob.Spec{}
			if reason == "deadline" {
				spec.Options.Deadline = c.Clock.Now().Add(time.Minute)
			}
			l := &loop{Job: c.Open(spec)}
			switch reason {
			case "signal":
				l.Ranks[2].Warnings <- syscall.SIGUSR1
			case "halt":
				c.Must(tier.RequestHalt(storeOn(c)))
			}
			c.Must(l.until(time.Second, nil))
			if closes {
				c.Must(l.Close())
			}
			l.Kill()
			wantStory(t, stories(c)[0], reason, fmt.Sprint("last save step ", l.step), "lost nothing")
		}
	}
}

func TestLaunchEndsByTheErrorOfItsLastCall(t *testing.T) {
	for _, test := range []struct {
		then         func(*simjob.Job)
		ending, text string
	}{
		{func(*simjob.Job) {}, story.Failed, "no space left"},
		{func(j *simjob.Job) { j.Must(j.Close()) }, story.Failed, "lost 3 steps"},
		{func(j *simjob.Job) { j.Must(errors.Join(j.Save(6), j.Close())) }, story.Closed, "lost nothing"},
		{func(j *simjob.Job) {
			j.Must(j.Save(6))
			eventually(t, "the error to pass", func() bool { return stories(j.Cluster)[0].Error == "" })
		}, story.Vanished, "last save step 6"},
	} {
		var faults trap
		c := simjob.NewCluster(t, *seed)
		j := c.Open(simjob.Spec{Hook: faults.hook})
		saveSteps(j, 2)
		faults.fail(`2 write`, syscall.ENOSPC)
		wantError(t, j.Save(5), syscall.ENOSPC)
		faults.clear()
		wantStory(t, stories(c)[0], story.Running, "its last call failed")
		test.then(j)
		j.Kill()
		wantStory(t, stories(c)[0], test.ending, test.text)
	}
}

func TestLaunchThatIsKilledHasVanished(t *testing.T) {
	c, spec := simjob.NewCluster(t, *seed), simjob.Spec{Options: setup.Options{Interval: setup.Interval{Steps: 10}}}
	l := &loop{Job: c.Open(spec)}
	l.tickTo(27)
	c.Must(l.Wait())
	fromAfar := func(after time.Duration) story.Launch {
		all, err := story.Read(storeOn(c), "login", c.Clock.Now().Add(after))
		c.Must(err)
		return all[0]
	}
	wantStory(t, stories(c)[0], story.Running)
	wantStory(t, fromAfar(time.Hour), story.Running, "suspended")
	l.Kill()
	wantStory(t, fromAfar(0), story.Running) // its lock might not show there
	wantStory(t, fromAfar(time.Hour), story.Vanished)
	wantStory(t, stories(c)[0], story.Vanished, "last save step 20", "last step 27", "at least 7 steps and 7m")

	flipIn(c, simjob.Dir, "ckpt-00000002")
	j := c.Open(spec)
	wantRestore(j, 10)
	saveSteps(j, 11) // no heartbeat tells of it
	j.Kill()
	c.Must(c.Open(spec).Close())
	all := stories(c)
	wantStory(t, all[0], story.Vanished, "17 steps and about 17m", "went back to step 10")
	wantStory(t, all[1], story.Vanished, "skipped step 20 (ckpt-00000002)", "checksum", "restored step 10", "last save step 11")
}

func TestLaunchThatGoesBackSaysWhy(t *testing.T) {
	c := simjob.NewCluster(t, *seed)
	j := c.Open(simjob.Spec{Options: setup.Options{Keep: setup.Never}})
	saveSteps(j, 10, 22)
	c.Must(j.Close())
	j = c.Open(simjob.Spec{Env: map[string]string{"CKPT_RESTORE_STEP": "10"}})
	wantRestore(j, 10)
	saveSteps(j, 13)
	c.Must(j.Close())
	flipIn(c, simjob.Dir, "ckpt-00000003")
	wantRestore(c.Open(simjob.Spec{}), 10)
	all := stories(c)
	wantStory(t, all[0], story.Closed, "12 steps", "went back to step 10")
	wantStory(t, all[1], story.Closed, "CKPT_RESTORE_STEP=10", "step 22 (ckpt-00000002): CKPT_RESTORE_STEP names another step")
	wantStory(t, all[2], story.Running, "skipped step 13", "ckpt-00000002: a rollback has abandoned it")
}

func TestLaunchRecordThatHangsOrFailsHoldsUpNothing(t *testing.T) {
	var faults trap
	c := simjob.NewCluster(t, *seed)
	faults.fail(`launch`, syscall.EIO)
	l := &loop{Job: c.Open(simjob.Spec{Hook: faults.hook, Options: setup.Options{Interval: setup.Interval{Steps: 2}}})}
	saveSteps(l.Job, 0)
	wantLog(l.Job, "cannot record this launch")
	faults.clear()
	l.tickTo(3)

	release := faults.hold(t, `launch`)
	c.Must(l.until(time.Minute, func() bool { return faults.caught.Load() > 0 }))
	last := l.step + 10
	c.Must(l.until(time.Minute, func() bool { return l.step == last }))
	saveSteps(l.Job, last)
	release()
	c.Must(l.Close())
	if all := stories(c); len(all) != 1 || all[0].Ending != story.Closed || all[0].Saved.Step != last {
		t.Errorf("got %+v", all)
	}
}

func TestLaunchesOutliveTheHistoryWithinABound(t *testing.T) {
	c, spec := simjob.NewCluster(t, *seed), simjob.Spec{Hosts: []string{"n1"}}
	shell := c.Shell()
	c.Must(shell.MkdirAll(simjob.Dir))
	full := func(number int) []byte {
		return fmt.Appendf(nil, "{\"number\":%d,\"job\":%q}\n", number, strings.Repeat("x", 512<<10-100))
	}
	c.Must(errors.Join(shell.WriteFile(simjob.Dir+"/launches.old.jsonl", full(1)), shell.WriteFile(simjob.Dir+"/launches.jsonl", full(2))))
	for range 3 {
		j := c.Open(spec)
		_, _ = j.Restore() // the first finds nothing
		c.Must(errors.Join(j.Save(1), j.Close(), shell.Remove(simjob.Dir+"/history.jsonl")))
	}
	c.Must(shell.WriteFile(simjob.Dir+"/launch.json", []byte(`{"number":5,"beg`)))
	c.Must(c.Open(spec).Close())
	var numbers []int
	for _, l := range stories(c) {
		numbers = append(numbers, l.Number)
	}
	if fmt.Sprint(numbers) != "[2 3 4 5]" {
		t.Errorf("the store remembers the launches %v", numbers)
	}
}

func TestLaunchesWithoutARecordAreInferred(t *testing.T) {
	c := simjob.NewCluster(t, *seed)
	c.Must(c.Shell().MkdirAll(simjob.Dir))
	history := directory.History{FS: c.Shell(), Store: simjob.Dir}
	for _, e := range []format.Event{
		{Op: format.OpSave, Step: 1, Outcome: format.OK}, {Op: format.OpSave, Step: 2, Outcome: format.OK},
		{Op: format.OpRestore, Step: 2, Outcome: format.OK}, {Op: format.OpSave, Step: 3, Outcome: format.Failed, Error: "no luck"},
	} {
		e.Time, e.Ranks = c.Clock.Now(), 8
		c.Must(history.Append(e))
		c.Clock.Advance(time.Minute)
	}
	c.Must(errors.Join(history.Close(), c.Open(simjob.Spec{}).Close()))
	all := stories(c)
	if len(all) != 3 {
		t.Fatalf("got %+v", all)
	}
	wantStory(t, all[0], story.Unknown, "ranks 8", "last save step 2")
	wantStory(t, all[1], story.Unknown, "restored step 2", "last step 3", "no luck")
	wantStory(t, all[2], story.Closed)
}
