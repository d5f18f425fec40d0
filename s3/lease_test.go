package s3_test

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/s3test"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
)

func TestS3SecondWriterIsRefused(t *testing.T) {
	s := newSite(t, few)
	first := s.open()
	second := first.Start(s.spec) // on the same clock, so the first renews its lease while this one waits
	if err := openInTime(second, 2); !errors.Is(err, ckpt.ErrLocked) || !strings.Contains(err.Error(), "is held by process") {
		t.Errorf("the second writer gets %v", err)
	}
	s.restores(1)
	first.Must(errors.Join(restore(first, 1), first.Save(2), first.Close()))
	s.holdsOnly(2)
}

// The first job's clock stands still, as that of a job that has died or is suspended.
func TestS3LeaseRunsOutAndFencesItsHolder(t *testing.T) {
	s := newSite(t, few)
	first, second := s.open(), s.start()
	first.Must(restore(first, 1))
	began := second.Clock.Now()
	taken := sync.OnceValue(second.Clock.Now)
	s.Set(func(x *s3test.Exchange) {
		if x.Kind() == "put" {
			taken()
		}
		s3test.Pass(x)
	})
	second.Must(openInTime(second, 1))
	if waited := taken().Sub(began); waited < 30*time.Second || waited > time.Minute {
		t.Errorf("the second writer has waited for %v", waited)
	}
	for _, next := range []func() error{
		func() error { return restore(second, 1) }, func() error { return second.Save(2) }, second.Close,
	} {
		second.Must(next())
		if err := first.Save(9); !errors.Is(err, ckpt.ErrLocked) {
			t.Errorf("the first writer gets %v", err)
		}
	}
	_ = first.Close() // It may repeat the error.
	for name, want := range map[string]string{"history.jsonl": `"op":"save","step":2,`, "launch.json": `"number":3,`} {
		if got := string(s3test.Get(t, s.spec.Dir+"/"+name)); !strings.Contains(got, want) {
			t.Errorf("the first writer has made %s\n%s", name, got)
		}
	}
	s.restores(2)
	s.finish()
}

// A writer is suspended at some request of a save, and goes on once another has taken over and saved.
func TestS3WriterWakesUpInASave(t *testing.T) {
	sweep(t, 4, 9, func(t *testing.T, k int) bool {
		s := newSite(t, many)
		first := s.open()
		first.Must(errors.Join(restore(first, 1), first.Wait()))
		fault, reached := at(t, k, func(x *s3test.Exchange) {
			second := s.open()
			_, err := second.Restore()
			if err = errors.Join(err, second.Save(3), second.Close()); err != nil {
				t.Error(err)
			}
			s3test.Pass(x)
		})
		s.Set(fault)
		_, _ = first.Save(2), first.Close() // They fail, unless the checkpoint was committed in time.
		s.Set(s3test.Pass)
		if reached() {
			s.restores(3)
		}
		s.finish()
		return reached()
	})
}

func TestS3WritersThatOpenTogether(t *testing.T) {
	s := newSite(t, few)
	jobs, results := []*simjob.Job{s.start(), s.start()}, make([]error, 2)
	var bothHaveRead, opening sync.WaitGroup
	bothHaveRead.Add(2)
	waiting := make(chan struct{}, 2)
	s.Set(func(x *s3test.Exchange) {
		if x.Kind() == "put" {
			select {
			case waiting <- struct{}{}:
				bothHaveRead.Done()
				bothHaveRead.Wait()
			default:
			}
		}
		s3test.Pass(x)
	})
	for i, j := range jobs {
		opening.Go(func() { results[i] = j.Open() })
	}
	opening.Wait()
	if (results[0] == nil) == (results[1] == nil) || !errors.Is(errors.Join(results...), ckpt.ErrLocked) {
		t.Errorf("the writers get %q", results)
	}
	jobs[0].Must(errors.Join(jobs[0].Close(), jobs[1].Close()))
	s.holdsOnly(1)
}
