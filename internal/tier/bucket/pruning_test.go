package bucket_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/internal/testing/s3test"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/tier/bucket"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

var lives = flag.Uint64("lives", 2, "the number of random lives of a store")

func TestPruningAbortsUnfinishedUploadsToABucket(t *testing.T) {
	s := newSite(t, 1)
	spec := simjob.Spec{Hosts: simteam.Nodes(1, 1), Cells: 700_000, Options: setup.Options{Compress: setup.CompressNone, Buffer: 1 << 20}}
	completes := func(c call) bool { return c.method == "CompleteUpload" }

	j := s.open(spec)
	s.cutOffAt(completes)
	if err := j.Save(1); err == nil || len(s3test.Unfinished(t, s.url)) == 0 {
		t.Fatalf("got %v, and no unfinished upload", err)
	}
	s.kill(j)
	j = s.open(spec)
	s.Must(j.Wait())
	if left := s3test.Unfinished(t, s.url); len(left) > 0 {
		t.Errorf("a dead job's uploads are left: %q", left)
	}

	s.intercept(func(c call, run func() error) error {
		if completes(c) {
			return errCutOff
		}
		return run()
	})
	if err := j.Save(2); err == nil || len(s3test.Unfinished(t, s.url)) > 0 {
		t.Errorf("got %v, and the uploads %q", err, s3test.Unfinished(t, s.url))
	}
	s.intercept(nil)
	s.Must(errors.Join(j.Save(3), j.Close()))
	s.wantNoGarbage()
}

// A run that goes back flushes an old checkpoint after a newer one. The next then borrows from the old one.
func TestBucketKeepsObjectsThatAreBorrowedPastAnotherCheckpoint(t *testing.T) {
	s, first := newSite(t, 1), 1
	spec := simjob.Spec{Options: setup.Options{LocalDir: simjob.Fast, LocalKeep: 2, FlushEvery: setup.Never, Incremental: setup.On, Keep: 1}}
	s.saveSteps(spec, 1, 2)
	s.Must(tier.Pin(s.store(), 2, ""))
	spec.Options.RestoreStep = &first
	j := s.open(spec)
	_, err := j.Restore()
	s.Must(errors.Join(err, j.Save(3), j.Flush(), s.store().Delete(tier.PinRecord(1)), j.Save(4), j.Close()))
	if slices.Contains(s.listed(), 1) || !slices.Contains(s.keys(), "ckpt-00000001.pruned") {
		t.Errorf("the bucket holds %q", s.keys())
	}
	s.wantStep(simjob.Spec{}, 4)
	s.wantNoGarbage()
}

// The local tier still has step 1, of which the bucket keeps only what step 2 borrows.
func TestRunGoesBackToACheckpointThatABucketHasPrunedButForItsLoans(t *testing.T) {
	s, first := newSite(t, 1), 1
	spec := simjob.Spec{Options: setup.Options{LocalDir: simjob.Fast, LocalKeep: 2, Incremental: setup.On, Keep: 1}}
	j := s.open(spec)
	s.Must(errors.Join(j.Save(1), j.Flush(), j.Save(2), j.Close()))
	back := spec
	back.Options.RestoreStep = &first
	j = s.open(back)
	_, err := j.Restore()
	s.Must(err)
	if err := j.Flush(); !overwritesLoans(err) {
		t.Errorf("got %v", err)
	}
	s.wantStep(simjob.Spec{}, 2)

	// The save pins step 1. That must not keep the objects once step 2 is gone.
	s.Must(errors.Join(j.Save(3), j.Flush(), j.Save(4), j.Close()))
	if !strings.Contains(j.Log(), "cannot keep the checkpoint that the run has gone back to") || strings.Contains(j.Log(), "pinned while") {
		t.Errorf("the job has logged %s", j.Log())
	}
	s.wantStep(simjob.Spec{}, 4)
	s.wantNoGarbage()
}

func overwritesLoans(err error) bool {
	return err != nil && strings.Contains(err.Error(), "a later checkpoint shares objects")
}

// Someone may bring the manifest back, as from a bucket with versioning.
func TestBucketKeepsWhatACheckpointWithoutItsManifestMayNeed(t *testing.T) {
	s, spec := newSite(t, 1), simjob.Spec{Options: setup.Options{Incremental: setup.On, FullEvery: 2, Keep: 1}}
	s.saveSteps(spec, 1, 2)
	s.Must(tier.Pin(s.store(), 2, ""))
	url := s.object(2, directory.ManifestName)
	manifest := s3test.Get(t, url)
	s3test.Delete(t, url)
	j := s.open(spec)
	s.Must(errors.Join(j.Save(3), j.Save(4), j.Save(5), j.Save(6), j.Save(7), j.Close()))
	if slices.ContainsFunc(s.keys(), func(key string) bool { return strings.HasPrefix(key, tier.Name(3)) }) {
		t.Errorf("later checkpoints are not erased: %q", s.keys())
	}
	s3test.Put(t, url, manifest)
	s.saveSteps(spec)
	s.wantNoGarbage()
}

// A life is a random sequence of events in one store.
type life struct {
	*site
	rng    *rand.Rand
	base   setup.Options
	job    *simjob.Job
	step   int
	steps  []int // the last that was acknowledged, or 0, and those begun since
	events []string
	// wentBack says that the job has restored an older checkpoint, and has not saved since.
	wentBack      bool
	retiredBeside []int // by pruneBeside
}

func TestRandomLivesOfABucketLoseNothingAndLeaveNothing(t *testing.T) {
	for seed := range *lives {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			l := &life{site: newSite(t, seed), rng: rand.New(rand.NewPCG(seed, 0)), steps: []int{0}}
			if seed%2 == 1 {
				l.base = setup.Options{LocalDir: simjob.Fast, LocalKeep: 3}
			}
			defer func() {
				if t.Failed() {
					t.Logf("%s\n%q", strings.Join(l.events, "\n"), l.keys())
				}
			}()
			l.launch()
			events := []func(){l.save, l.save, l.save, l.save, l.failSave, l.failSave, l.die, l.relaunch, l.togglePin, l.togglePin, l.pruneBeside}
			for range min(8*(*lives), 40) {
				events[l.rng.IntN(len(events))]()
				l.check()
			}
			l.save()
			l.save()
			l.Must(l.job.Close())
			l.finishPruning()
			l.wantStep(simjob.Spec{}, l.step) // without the local tier
			l.wantNoGarbage()
		})
	}
}

func (l *life) note(format string, args ...any) {
	l.events = append(l.events, fmt.Sprintf(format, args...))
}

func (l *life) check() {
	l.Must(l.verify())
	step, err := l.peek(simjob.Spec{Options: l.base})
	if err != nil && !errors.Is(err, errs.ErrNoCheckpoint) || !slices.Contains(l.steps, step) {
		l.T.Fatalf("restored step %d, %v; want one of %v", step, err, l.steps)
	}
}

// launch starts a job with other ranks and settings, which may go back to an older checkpoint.
func (l *life) launch() {
	spec := simjob.Spec{Hosts: simteam.Nodes(1+l.rng.IntN(2), 1+l.rng.IntN(2)), Options: l.base, Serial: l.rng.IntN(3) == 0}
	o := &spec.Options
	o.Keep, o.FullEvery, o.FlushEvery = 1+l.rng.IntN(3), 2+l.rng.IntN(6), 1+l.rng.IntN(3)
	o.Compress = []string{setup.CompressNone, setup.CompressZstd}[l.rng.IntN(2)]
	if l.rng.IntN(5) > 0 {
		o.Incremental = setup.On
	}
	entries, err := l.store().Restorable()
	l.Must(err)
	if len(entries) > 0 && l.rng.IntN(3) == 0 {
		m, _, err := l.store().Manifest(entries[l.rng.IntN(len(entries))])
		l.Must(err)
		o.RestoreStep = &m.Step
		l.note("go back to step %d", m.Step)
	}
	l.note("launch on %v: keep %d, full every %d, flush every %d, incremental %v", spec.Hosts, o.Keep, o.FullEvery, o.FlushEvery, o.Incremental)
	l.job, l.wentBack = l.open(spec), o.RestoreStep != nil
	if _, err := l.job.Restore(); len(entries) > 0 {
		l.Must(err)
	}
}

// flushed checks the result of a flush, which a bucket may refuse for an older checkpoint.
func (l *life) flushed(err error) {
	if !l.wentBack || !overwritesLoans(err) {
		l.Must(err)
	}
}

func (l *life) relaunch() {
	l.flushed(l.job.Close())
	l.launch()
}

// attempt saves the next step, or the last one again, which then shares all files with the one before.
func (l *life) attempt() error {
	if l.step == 0 || l.rng.IntN(4) > 0 {
		l.step++
	}
	l.steps = append(l.steps, l.step)
	save := []func(int) error{l.job.Save, l.job.SaveAsync}[l.rng.IntN(2)]
	err := errors.Join(save(l.step), l.job.Wait())
	l.note("save step %d: %v", l.step, err)
	if err == nil {
		l.steps, l.wentBack = []int{l.step}, false
	}
	return err
}

func (l *life) save() { l.Must(l.attempt()) }

// failSave makes some requests fail, before or after they have taken effect.
func (l *life) failSave() {
	var calls atomic.Int64
	from, count, late := l.rng.Int64N(30), []int64{1, 2, 1000}[l.rng.IntN(3)], l.rng.IntN(2) == 0
	l.note("fail %d calls after %d, late: %v", count, from, late)
	l.intercept(func(_ call, run func() error) error {
		if n := calls.Add(1); n <= from || n > from+count {
			return run()
		}
		if late {
			_ = run()
		}
		return errCutOff
	})
	_, _ = l.attempt(), l.job.Flush() // The next check judges what they have done.
	l.intercept(nil)
}

func (l *life) die() {
	left := l.rng.IntN(40)
	l.note("die after %d calls", left)
	l.cutOffAt(func(call) bool { left--; return left < 0 })
	_, _ = l.attempt(), l.job.Flush()
	l.kill(l.job)
	l.check()
	l.launch()
}

func (l *life) togglePin() {
	l.flushed(l.job.Flush()) // so that nothing is pruned meanwhile
	sequences := l.listed()
	if len(sequences) == 0 {
		return
	}
	sequence := sequences[l.rng.IntN(len(sequences))]
	l.note("toggle the pin of %d", sequence)
	if name := tier.PinRecord(sequence); l.store().Has(name) {
		l.Must(l.store().Delete(name))
	} else {
		l.Must(tier.Pin(l.store(), sequence, ""))
	}
}

// pruneBeside does what the command prune does, while the job has the store open.
func (l *life) pruneBeside() {
	store, err := bucket.NewStore(vfs.Buckets, bucket.Dial, l.url)
	l.Must(err)
	reasons, err := store.Judge(1, nil)
	l.Must(err)
	l.note("prune %v", reasons)
	for sequence, reason := range reasons {
		if reason.Prunes() {
			_, err := store.Prune(sequence)
			l.Must(err)
			l.retiredBeside = append(l.retiredBeside, sequence)
		}
	}
	l.Must(store.Erase(nil))
}

// finishPruning deals with what the command has left to the next writer. If a job has gone back to
// such a checkpoint and pinned it, the writer's warning asks for the pin to be deleted.
func (l *life) finishPruning() {
	for _, sequence := range l.retiredBeside {
		if slices.Contains(l.keys(), tier.Name(sequence)+"/"+directory.ManifestName) && !slices.Contains(l.listed(), sequence) {
			l.Must(l.store().Delete(tier.PinRecord(sequence)))
			l.Must(l.open(simjob.Spec{}).Close())
		}
	}
}

// The command has seen the remains of a failed flush. Before it erases them, a job flushes that checkpoint again.
func TestPruningBesideAJobSparesANewFlushToABucket(t *testing.T) {
	s, spec := newSite(t, 1), simjob.Spec{Options: setup.Options{LocalDir: simjob.Fast}}
	s.saveSteps(spec, 1)
	s3test.Put(t, s.url+"/ckpt-00000001.pruned", nil)
	flush := sync.OnceFunc(func() {
		s.intercept(nil)
		j := s.open(spec)
		_, err := j.Restore()
		s.Must(errors.Join(err, j.Close()))
	})
	s.intercept(func(_ call, run func() error) error {
		defer flush()
		return run()
	})
	store, err := bucket.NewStore(vfs.Buckets, bucket.Dial, s.url)
	s.Must(errors.Join(err, store.Erase(nil)))
	s.wantStep(simjob.Spec{}, 1)
}
