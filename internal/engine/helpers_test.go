package engine_test

import (
	"errors"
	"fmt"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
)

// inBothModes runs a test where goroutines may communicate, and where they may not.
func inBothModes(t *testing.T, body func(t *testing.T, c *simjob.Cluster, spec simjob.Spec)) {
	for name, serial := range map[string]bool{"concurrent": false, "serial": true} {
		t.Run(name, func(t *testing.T) { body(t, simjob.NewCluster(t, *seed), simjob.Spec{Serial: serial}) })
	}
}

func saveSteps(j *simjob.Job, steps ...int) {
	j.T.Helper()
	for _, step := range steps {
		j.Must(errors.Join(j.Save(step), j.Wait()))
	}
}

func wantListing(c *simjob.Cluster, want string) {
	c.T.Helper()
	if got := c.Listing(); got != want {
		c.T.Fatalf("the store holds %q, want %q", got, want)
	}
}

func wantRestore(j *simjob.Job, want int) {
	j.T.Helper()
	if got, err := j.Restore(); err != nil || got != want {
		j.T.Fatalf("restored step %d, %v; want step %d\n%s", got, err, want, j.Log())
	}
}

func wantPeek(c *simjob.Cluster, want int) {
	c.T.Helper()
	if got, err := c.Peek(simjob.Spec{}); err != nil || got != want {
		c.T.Fatalf("the main directory gives step %d, %v; want step %d", got, err, want)
	}
}

// wantError ends the test unless err matches kind, if that is not nil, and holds the texts.
func wantError(t testing.TB, err, kind error, texts ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || slices.ContainsFunc(texts, func(s string) bool { return !strings.Contains(err.Error(), s) }) {
		t.Fatalf("got %v; want %v with %q", err, kind, texts)
	}
}

func wantLog(j *simjob.Job, text string) {
	j.T.Helper()
	if !strings.Contains(j.Log(), text) {
		j.T.Fatalf("the log lacks %q:\n%s", text, j.Log())
	}
}

// stepsOf returns the steps of a job's successful operations of one kind.
func stepsOf(j *simjob.Job, op string) (steps []int) {
	for _, r := range j.Reports() {
		if r.Op == op && r.Err == nil {
			steps = append(steps, r.Step)
		}
	}
	return steps
}

func wantSteps(j *simjob.Job, op string, want ...int) {
	j.T.Helper()
	if got := stepsOf(j, op); !slices.Equal(got, want) {
		j.T.Fatalf("the steps of each %s are %v, want %v", op, got, want)
	}
}

// eventually waits for background work, and ends the test if that never comes.
func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for began := time.Now(); !done(); time.Sleep(200 * time.Microsecond) {
		if time.Since(began) > 30*time.Second {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

// flipIn damages the first data file that matches, on the node n1.
func flipIn(c *simjob.Cluster, elements ...string) {
	c.T.Helper()
	c.Must(c.Shell().Flip(c.Shell().Glob(append(elements, "*.dat")...)[0], 9))
}

// A trap catches the file operations whose description, such as "2 write /run/store/x"
// for rank 2, matches a pattern. It is a simjob.Spec.Hook.
type trap struct {
	mu      sync.Mutex
	pattern *regexp.Regexp
	act     func(run func() error) error
	caught  atomic.Int64
}

func (t *trap) hook(rank int, op *faultfs.Op, run func() error) error {
	t.mu.Lock()
	pattern, act := t.pattern, t.act
	t.mu.Unlock()
	if pattern == nil || !pattern.MatchString(strings.TrimSpace(fmt.Sprintln(rank, op.Kind, op.Path, op.To))) {
		return run()
	}
	t.caught.Add(1)
	return act(run)
}

func (t *trap) set(pattern string, act func(run func() error) error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.pattern, t.act = regexp.MustCompile(pattern), act
	t.caught.Store(0)
}

func (t *trap) clear() { t.set(`^$`, nil) }

func (t *trap) fail(pattern string, err error) {
	t.set(pattern, func(func() error) error { return err })
}

// hold makes the operations wait until release is called, or the test ends.
func (t *trap) hold(tb testing.TB, pattern string) (release func()) {
	gate := make(chan struct{})
	t.set(pattern, func(run func() error) error {
		<-gate
		return run()
	})
	release = sync.OnceFunc(func() { close(gate) })
	tb.Cleanup(release)
	return release
}

func (t *trap) await(tb testing.TB) {
	tb.Helper()
	eventually(tb, "an operation that matches", func() bool { return t.caught.Load() > 0 })
}

// A narrator says what has led up to any failure.
type narrator struct {
	*testing.T
	story func() string
}

func (n narrator) Fatal(args ...any) { n.Fatalf("%s", fmt.Sprint(args...)) }

func (n narrator) Fatalf(format string, args ...any) {
	n.T.Fatalf("%s\n=> %s", n.story(), fmt.Sprintf(format, args...))
}

func TestMain(m *testing.M) {
	debug.SetGCPercent(800) // the heap is tiny, and would be collected hundreds of times a second
	m.Run()
}
