package tests

import (
	"errors"
	"os"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
)

var appendedMoves = inEveryMode("appendedMoves", func(r *mpitest.Rank, m testkit.Mode, dir string) {
	openOn := func(rank int) *os.File {
		if r.World.Rank() != rank {
			return nil
		}
		f, err := os.OpenFile(dir+".log", os.O_WRONLY|os.O_CREATE, 0o600)
		r.Check(err)
		return f
	}
	write := func(f *os.File, text string) {
		if f != nil {
			_, err := f.WriteString(text)
			r.Check(err)
		}
	}
	s, f := testkit.Open(r, dir, m.Options()), openOn(1)
	write(f, "old")
	if _, err := s.Restore(ckpt.Appended("log", f)); !errors.Is(err, ckpt.ErrNoCheckpoint) {
		r.Fatalf("a fresh start gives %v", err)
	}
	write(f, "1")
	r.Check(m.Save(s, 1, ckpt.Appended("log", f)))
	write(f, "lost")
	_ = f.Close() // which is nil on other ranks

	f = openOn(2)
	_, err := s.Restore(ckpt.Appended("log", f))
	r.Check(err)
	write(f, "2")
	_ = f.Close()
	r.Check(s.Close())
	if f == nil {
		return
	}
	for name, want := range map[string]string{".log": "12", ".log.cut-1": "old", ".log.cut-2": "lost"} {
		if got, err := os.ReadFile(dir + name); string(got) != want {
			r.Fatalf("%s holds %q, want %q: %v", name, got, want, err)
		}
	}
})

func TestAppendedMovesToAnotherNode(t *testing.T) { appendedMoves.Run(t, twoNodes, t.TempDir()) }
