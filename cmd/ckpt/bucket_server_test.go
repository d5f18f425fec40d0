//go:build linux

package main

import (
	"errors"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/cli/inspect"
	"github.com/ckpt-go/ckpt/internal/testing/s3test"
	"github.com/ckpt-go/ckpt/restart"
)

// intercept sends the test's requests through a proxy, which fails those that allow rejects.
func intercept(t *testing.T, allow func(*http.Request) bool) {
	s3test.NewProxy(t).Set(func(x *s3test.Exchange) {
		if allow(x.Request) {
			s3test.Pass(x)
		} else {
			x.Reply.WriteHeader(http.StatusForbidden)
		}
	})
}

func TestUnreachableBucketIsNeitherEmptyNorDamaged(t *testing.T) {
	bucket, local := newBucket(t), save(t, fields(1)...)
	saveFields(t, bucket+"/run", ckpt.Options{}, 1)
	before := s3test.Keys(t, bucket)
	for says, spoil := range map[string]func(*testing.T) (bucket string){
		"NoSuchBucket":          func(*testing.T) string { return bucket + "-missing" },
		"SignatureDoesNotMatch": func(t *testing.T) string { t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong"); return bucket },
		"connection reset": func(t *testing.T) string {
			s3test.NewProxy(t).Set(s3test.Reset)
			t.Setenv("AWS_MAX_ATTEMPTS", "1")
			return bucket
		},
	} {
		t.Run(says, func(t *testing.T) {
			store := spoil(t) + "/run"
			one := nth(store, 1)
			for _, args := range [][]string{
				{"ls", store}, {"show", one}, {"verify", one}, {"diff", local, store}, {"du", store}, {"prune", "--keep", "1", store},
				{"halt", store}, {"log", store}, {"cp", local, store},
			} {
				call(t, exitFailed, args, says, store)
			}
			_, openErr := restart.Open(one)
			_, listErr := restart.List(store)
			for _, err := range []error{openErr, listErr} {
				if err == nil || misleads(err) {
					t.Errorf("package restart gives %v", err)
				}
			}
		})
	}
	if after := s3test.Keys(t, bucket); !slices.Equal(after, before) {
		t.Errorf("%q has become %q", before, after)
	}
}

func misleads(err error) bool {
	return errors.Is(err, restart.ErrCorrupt) || errors.Is(err, restart.ErrNoCheckpoint) || errors.Is(err, os.ErrNotExist)
}

func TestNoFailedRequestToABucketMisleads(t *testing.T) {
	store := newBucket(t) + "/run"
	saveFields(t, store, ckpt.Options{Incremental: ckpt.On}, 2)
	before := s3test.Keys(t, store)
	var left atomic.Int64
	intercept(t, func(*http.Request) bool { return left.Add(-1) != 0 })
	sweep := func(try func()) {
		for n := int64(1); left.Load() <= 0; n++ {
			left.Store(n)
			try()
		}
		left.Store(0)
	}
	for _, args := range [][]string{{"ls"}, {"verify", "--step", "2"}, {"show"}, {"prune", "--keep", "2"}} {
		sweep(func() {
			var out strings.Builder
			code := execute(append(args, store), &out, &out)
			text := strings.ReplaceAll(out.String(), "damaged.txt", "")
			if code != 0 && code != exitFailed || strings.Contains(text, "damaged") || strings.Contains(text, "no checkpoint") || strings.Contains(text, "s3:/t") {
				t.Errorf("ckpt %q: exit code %d\n%s", args, code, &out)
			}
		})
	}
	sweep(func() {
		if c, err := restart.Open(store); misleads(err) || err == nil && c.Step() != 2 {
			t.Errorf("restart.Open gives %v, or an older step", err)
		}
	})
	t.Setenv("CKPT_RESTORE_STEP", store+"=1")
	sweep(func() {
		s, err := ckpt.Open(store, ckpt.Options{ReadOnly: true, Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			return
		}
		if step, err := s.Restore(fields(0)...); misleads(err) || err == nil && step != 1 {
			t.Errorf("the job restores step %d, with error %v", step, err)
		}
		check(t, s.Close())
	})
	if after := s3test.Keys(t, store); !slices.Equal(after, before) {
		t.Errorf("%q has become %q", before, after)
	}
}

func TestListingABucketTakesFewRequests(t *testing.T) {
	const checkpoints = 40
	store := newBucket(t) + "/run"
	saveFields(t, store, ckpt.Options{}, checkpoints)
	var requests, waiting atomic.Int64
	var together atomic.Bool
	intercept(t, func(r *http.Request) bool {
		requests.Add(1)
		if strings.HasSuffix(r.URL.Path, "manifest.json") && !together.Load() {
			together.CompareAndSwap(false, waiting.Add(1) > 1)
			time.Sleep(50 * time.Millisecond)
			waiting.Add(-1)
		}
		return true
	})
	for command, count := range map[string]func() int{
		"ls": func() int { return len(callJSON[[]inspect.Summary](t, 0, "ls", store)) },
		"du": func() int { return callJSON[[]inspect.Usage](t, 0, "du", store)[0].Checkpoints },
	} {
		requests.Store(0)
		together.Store(false)
		if n := count(); n != checkpoints || requests.Load() > 2*checkpoints+8 || !together.Load() {
			t.Errorf("%s finds %d checkpoints with %d requests (several at a time: %v)", command, n, requests.Load(), together.Load())
		}
	}
}

func TestRunPassesSignalsOnWhileItsBucketHangs(t *testing.T) {
	store, release := newBucket(t)+"/run", make(chan struct{})
	var hung atomic.Bool
	intercept(t, func(*http.Request) bool {
		if exists("started") && hung.CompareAndSwap(false, true) {
			_ = syscall.Kill(os.Getpid(), syscall.SIGUSR1) // The test fails without it.
			<-release
		}
		return true
	})
	defer close(release)
	call(t, 0, line("run", "--dir", store, "--retries", "0", "sh", "-c", `trap "exit 0" USR1; touch started; for i in $(seq 100); do sleep 0.1; done; exit 1`))
}
