package s3_test

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/testing/s3test"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
	"github.com/ckpt-go/ckpt/s3"
)

var passingFaults = map[string]s3test.Fault{
	"503":         s3test.Refuse(http.StatusServiceUnavailable, "SlowDown", "Please reduce your request rate."),
	"reset":       s3test.Reset,
	"cut request": s3test.CutRequest,
	"cut reply":   s3test.CutReply,
	"lost reply":  s3test.LoseReply,
	"delay":       func(x *s3test.Exchange) { time.Sleep(10 * time.Millisecond); s3test.Pass(x) },
}

func restore(j *simjob.Job, want int) error {
	step, err := j.Restore()
	if err == nil && step != want {
		j.T.Fatalf("restored step %d, want %d", step, want)
	}
	return err
}

// survives runs a job from Open to Close, which must not notice a fault.
func (s *site) survives(fault s3test.Fault) {
	s.Set(fault)
	j := s.start()
	j.Must(j.Open())
	j.Must(restore(j, 1))
	j.Must(j.Save(2))
	j.Must(j.Close())
	s.Set(s3test.Pass)
	if j.Log() != "" {
		s.Error(j.Log())
	}
	s.holdsOnly(2)
	if history := string(s3test.Get(s.T, s.spec.Dir+"/history.jsonl")); strings.Count(history, `"op":"save"`) != 2 {
		s.Errorf("the history is\n%s", history)
	}
}

// firstTries returns a fault for the first try of every request.
func firstTries(fault s3test.Fault) s3test.Fault {
	var failed sync.Map
	return func(x *s3test.Exchange) {
		if _, again := failed.LoadAndDelete(x.String()); again {
			s3test.Pass(x)
			return
		}
		failed.Store(x.String(), true)
		fault(x)
	}
}

func TestS3FaultAtAllRequests(t *testing.T) {
	s3.Hurry(t, time.Minute, time.Minute)
	for name, fault := range passingFaults {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, many)
			s.survives(firstTries(fault))
			if n := s.Counts(); n["part"] < 2 || n["delete"] < 4 {
				t.Errorf("the job has not uploaded parts and pruned: %v", n)
			}
		})
	}
}

func TestS3FaultAtEachRequest(t *testing.T) {
	s3.Hurry(t, time.Minute, time.Minute)
	for name, fault := range passingFaults {
		if name != "lost reply" && !*exhaustive {
			continue
		}
		t.Run(name, func(t *testing.T) {
			sweep(t, 60, 30, func(t *testing.T, k int) bool {
				once, reached := at(t, k, fault)
				newSite(t, many).survives(once)
				return reached()
			})
		})
	}
}

func TestS3OtherPassingFaults(t *testing.T) {
	s3.Hurry(t, 500*time.Millisecond, time.Minute)
	for name, c := range map[string]struct {
		kind  string
		fault s3test.Fault
	}{
		"stalled part":       {"part", s3test.Silence},
		"429":                {"range", s3test.Refuse(http.StatusTooManyRequests, "TooManyRequests", "")},
		"error in a success": {"complete", s3test.Refuse(http.StatusOK, "InternalError", "")},
		"conflict":           {"put", s3test.Refuse(http.StatusConflict, "ConditionalRequestConflict", "")},
		"404 of a gateway":   {"range", notFound},
		"damaged part":       {"part", flipFirstByte},
		"damaged put":        {"put", flipFirstByte},
	} {
		t.Run(name, func(t *testing.T) {
			fault := firstTries(c.fault)
			cells := few
			if c.kind == "part" || c.kind == "complete" {
				cells = many
			}
			newSite(t, cells).survives(func(x *s3test.Exchange) {
				if x.Kind() == c.kind {
					fault(x)
				} else {
					s3test.Pass(x)
				}
			})
		})
	}
}

func notFound(x *s3test.Exchange) { http.NotFound(x.Reply, x.Request) }

func flipFirstByte(x *s3test.Exchange) {
	if data, _ := io.ReadAll(x.Body); len(data) > 0 {
		data[0] ^= 1
		x.Body = io.NopCloser(bytes.NewReader(data))
	}
	s3test.Pass(x)
}

// The server goes away at some request, before or after it has acted on that, and is back once the job has noticed.
func TestS3Outage(t *testing.T) {
	s3.Hurry(t, time.Minute, 10*time.Millisecond)
	for name, c := range map[string]struct {
		first int
		last  s3test.Fault
	}{"before": {41, s3test.Reset}, "after": {31, s3test.LoseReply}} {
		t.Run(name, func(t *testing.T) {
			sweep(t, c.first, 37, func(t *testing.T, k int) bool { return newSite(t, many).outage(k, c.last) })
		})
	}
}

func (s *site) outage(k int, last s3test.Fault) bool {
	var away atomic.Bool
	fault, reached := at(s.T, k, func(x *s3test.Exchange) { away.Store(true); last(x) })
	s.Set(func(x *s3test.Exchange) {
		if away.Load() {
			s3test.Reset(x)
		}
		fault(x)
	})
	j, steps := s.start(), []int{1}
	err := j.Open()
	usable := err == nil
	if err == nil {
		err = restore(j, 1)
	}
	if err == nil {
		err, steps = j.Save(2), []int{1, 2}
	}
	if err == nil {
		err, steps = restore(j, 2), []int{2} // It also waits for the pruning.
	}
	if err != nil && (!reached() || misleads(err) || !strings.Contains(err.Error(), s.URL)) {
		s.Fatal(err)
	}
	goesOn := usable && reached() // The outage may yet come during Close.
	if !goesOn {
		j.Must(j.Close())
	}
	s.Set(s3test.Pass)
	time.Sleep(5 * s3.Respite)
	s.restores(steps...)
	if goesOn {
		_, err := j.Restore()
		j.Must(errors.Join(err, j.Save(3), j.Close()))
		s.holdsOnly(3)
	} else {
		s.finish()
	}
	return reached()
}
