package engine_test

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/internal/vars/govar"
)

// An outputDir is a real directory for the files that pretend ranks append to.
type outputDir struct {
	*simjob.Cluster
	path string
}

// texts has the contents of files by their names.
type texts = map[string]string

func newOutputDir(t *testing.T) outputDir { return outputDir{simjob.NewCluster(t, 1), t.TempDir()} }

func (d outputDir) open(name string, flags int) *os.File {
	f, err := os.OpenFile(filepath.Join(d.path, name), flags|os.O_CREATE, 0o600)
	d.Must(err)
	d.T.Cleanup(func() { _ = f.Close() })
	return f
}

func (d outputDir) write(f *os.File, text string) *os.File {
	_, err := f.WriteString(text)
	d.Must(err)
	return f
}

func (d outputDir) expect(want texts) {
	d.T.Helper()
	entries, err := os.ReadDir(d.path)
	d.Must(err)
	got := texts{}
	for _, e := range entries {
		data, err := os.ReadFile(filepath.Join(d.path, e.Name()))
		d.Must(err)
		got[e.Name()] = string(data)
	}
	if !maps.Equal(got, want) {
		d.T.Fatalf("the files are %.40q, want %.40q", got, want)
	}
}

func (d outputDir) refused(err error, reason string) {
	d.T.Helper()
	if !errors.Is(err, errs.ErrMismatch) || !strings.Contains(err.Error(), reason) {
		d.T.Fatalf("got %v, want a mismatch that says %q", err, reason)
	}
}

// A stateOf returns the variables of a rank.
type stateOf func(rank int) []vars.Var

// logOn gives each rank its file as the variable "log". Further ranks have none.
func logOn(files ...*os.File) stateOf {
	return func(rank int) []vars.Var {
		if rank >= len(files) {
			return []vars.Var{vars.Appended("log", nil)}
		}
		return []vars.Var{vars.Appended("log", files[rank])}
	}
}

func (s stateOf) save(j *simjob.Job, step int) error {
	return j.Do(func(r *simjob.Rank) error { return r.Engine.Save(step, s(r.ID)) })
}

func (s stateOf) restore(j *simjob.Job) error {
	return j.Do(func(r *simjob.Rank) error {
		list := s(r.ID)
		_, err := r.Engine.Restore(func(c *vars.Reader) error { return c.Read(list) }, list...)
		return err
	})
}

// savedTwice leaves a log "abc", which was "a" at step 1 and "ab" at step 2.
func savedTwice(t *testing.T) (outputDir, *simjob.Job, *os.File) {
	d := newOutputDir(t)
	j, f := d.Open(simjob.Spec{}), d.open("log", os.O_RDWR)
	d.Must(logOn(d.write(f, "a")).save(j, 1))
	d.Must(logOn(d.write(f, "b")).save(j, 2))
	return d, j, d.write(f, "c")
}

func TestAppendedOnOtherRanks(t *testing.T) {
	for _, flags := range []int{os.O_RDWR, os.O_WRONLY, os.O_RDWR | os.O_APPEND, os.O_WRONLY | os.O_APPEND} {
		d := newOutputDir(t)
		d.write(d.open("log", flags), "old")
		j, f := d.Open(simjob.Spec{}), d.open("log", flags)
		if err := logOn(nil, nil, f).restore(j); !errors.Is(err, errs.ErrNoCheckpoint) {
			t.Fatal(err)
		}
		d.write(f, "1")
		d.Must(j.Do(func(r *simjob.Rank) error { return r.Engine.SaveAsync(1, logOn(nil, nil, f)(r.ID)) }))
		d.write(f, "lost")
		d.Must(j.Wait())
		j.Kill()

		j, f = d.Open(simjob.Spec{Hosts: simteam.Nodes(2)}), d.open("log", flags)
		d.Must(logOn(nil, f).restore(j))
		d.Must(logOn(nil, d.write(f, "2")).save(j, 2))
		d.Must(j.Close())

		j, f = d.Open(simjob.Spec{Hosts: simteam.Nodes(1)}), d.open("log", flags)
		d.Must(logOn(f).restore(j)) // with nothing to cut
		d.write(f, "3")
		d.expect(texts{"log": "123", "log.cut-1": "old", "log.cut-2": "lost"})
	}
}

func TestAppendedIsCutOnlyOnceAccepted(t *testing.T) {
	d, j, f := savedTwice(t)
	restore := func(after func(c *vars.Reader) error) error {
		return j.Do(func(r *simjob.Rank) error {
			_, err := r.Engine.Restore(func(c *vars.Reader) error {
				if err := errors.Join(c.Read(logOn(f)(r.ID)), c.Read(logOn(f)(r.ID))); err != nil || r.ID != 2 {
					return err
				}
				return after(c)
			})
			return err
		})
	}
	for _, verdict := range []error{errors.New("no"), errs.ErrSkip} {
		if restore(func(*vars.Reader) error { return verdict }) == nil {
			t.Fatalf("the restore succeeds despite %v", verdict)
		}
	}
	d.refused(stateOf(func(rank int) []vars.Var { return append(logOn(f)(rank), govar.Value("x", new(0))) }).restore(j), `"x"`)
	d.expect(texts{"log": "abc"})

	d.Must(restore(func(c *vars.Reader) error { return map[int]error{2: errs.ErrSkip}[c.Manifest.Step] }))
	d.expect(texts{"log": "a", "log.cut-1": "bc"})
}

func TestAppendedAfterDamage(t *testing.T) {
	d, j, f := savedTwice(t)
	for _, path := range d.Shell().Glob(simjob.Dir, "ckpt-*2", "*.dat") {
		d.Must(d.Shell().Remove(path))
	}
	d.Must(logOn(f).restore(j))
	d.expect(texts{"log": "a", "log.cut-1": "bc"})
}

func TestAppendedRefusals(t *testing.T) {
	d, j, f := savedTwice(t)
	reader, pipe, err := os.Pipe()
	d.Must(err)
	defer func() { d.Must(errors.Join(reader.Close(), pipe.Close())) }()
	short, other := d.write(d.open("short", os.O_RDWR), "a"), d.write(d.open("other", os.O_WRONLY), "axc")
	gone := d.write(d.open("gone", os.O_RDWR), "abc")
	d.Must(os.Remove(gone.Name()))
	for reason, state := range map[string]stateOf{
		"has 1 bytes, but had 2": logOn(nil, short),
		"is another file":        logOn(other),
		"not open for writing":   logOn(d.open("log", os.O_RDONLY)),
		"has been removed":       logOn(gone),
		"not a regular file":     logOn(pipe),
		"more than one file":     logOn(f, nil, f),
		"not in the checkpoint":  func(int) []vars.Var { return []vars.Var{vars.Appended("new", f)} },
	} {
		d.refused(state.restore(j), reason)
	}
	d.refused(logOn(nil, pipe).save(j, 3), "not a regular file")
	d.refused(logOn(f, other).save(j, 3), "more than one file")
	d.refused(stateOf(func(rank int) []vars.Var { return []vars.Var{logOn(f)(rank)[0].Sparse()} }).save(j, 3), "Sparse")
	d.expect(texts{"log": "abc", "short": "a", "other": "axc"})
	if marks := d.Shell().Glob(simjob.Dir, "*", "damaged.txt"); len(marks) > 0 || d.Listing() != "1 2" {
		t.Errorf("the store holds %s, with the marks %q", d.Listing(), marks)
	}

	d.Must(logOn(d.write(d.open("copy", os.O_WRONLY), "abc")).restore(j))
	d.expect(texts{"log": "abc", "short": "a", "other": "axc", "copy": "ab", "copy.cut-1": "c"})
}

// Each rank passes only its own file, and one of them has no name left for its tail.
func TestAppendedIsCutOnAllRanksOrNone(t *testing.T) {
	d := newOutputDir(t)
	j, long := d.Open(simjob.Spec{}), strings.Repeat("x", 255)
	files := []*os.File{d.open("a", os.O_RDWR), d.open(long, os.O_RDWR), d.open("c", os.O_RDWR)}
	own := stateOf(func(rank int) []vars.Var { return []vars.Var{vars.Appended("abc"[rank:rank+1], files[rank])} })
	for rank, f := range files {
		d.write(f, "123"[:rank+1])
	}
	d.Must(own.save(j, 1))
	for _, f := range files {
		d.write(f, "+")
	}
	if err := own.restore(j); err == nil || !strings.Contains(err.Error(), "aside") {
		t.Fatal(err)
	}
	d.expect(texts{"a": "1+", long: "12+", "c": "123+"})

	d.Must(os.Rename(files[1].Name(), filepath.Join(d.path, "b")))
	d.Must(own.restore(j))
	d.expect(texts{"a": "1", "b": "12", "c": "123", "a.cut-1": "+", "b.cut-1": "+", "c.cut-1": "+"})
}

func TestAppendedThatIsLeftAlone(t *testing.T) {
	d, j, f := savedTwice(t)
	d.Must(logOn().restore(j))
	readOnly := setup.Options{ReadOnly: true}
	d.Must(logOn(d.open("log", os.O_RDONLY)).restore(d.Open(simjob.Spec{Options: readOnly})))
	if err := logOn(f).restore(d.Open(simjob.Spec{Dir: "/run/empty", Options: readOnly})); !errors.Is(err, errs.ErrNoCheckpoint) {
		t.Fatal(err)
	}
	again := d.open("log", os.O_WRONLY)
	d.Must(stateOf(func(rank int) []vars.Var {
		return []vars.Var{vars.Appended("new", map[int]*os.File{1: again}[rank]).Optional()}
	}).restore(j))
	d.write(again, "d")
	d.expect(texts{"log": "abcd"})

	d.Must(logOn().save(j, 3))
	d.Must(logOn(f).restore(j))
	d.expect(texts{"log": "", "log.cut-1": "abcd"})
}
