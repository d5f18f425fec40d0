package directory

import (
	"errors"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A fixture is a writer whose store holds checkpoint 1, on a disk that can fill up.
type fixture struct {
	*Writer
	full atomic.Bool
}

func newFixture(t *testing.T) *fixture {
	f := new(fixture)
	fsys := faultfs.Wrap(vfs.OS{}, func(op *faultfs.Op, run func() error) error {
		if f.full.Load() && op.Kind == faultfs.Write {
			return syscall.ENOSPC
		}
		return run()
	})
	var err error
	f.Writer, err = Store{FS: fsys, Dir: t.TempDir()}.OpenWriter(slog.New(slog.DiscardHandler))
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	f.flush(t, 1)
	f.last = 1
	return f
}

func (f *fixture) flush(t *testing.T, sequence int) {
	t.Helper()
	must(t, f.Reclaim(sequence))
	must(t, f.Commit(&format.Manifest{Version: format.Version, Sequence: sequence, Ranks: 1}))
}

func (f *fixture) holds(t *testing.T, want ...Entry) {
	t.Helper()
	f.Wait()
	if got, err := f.Entries(); err != nil || !slices.Equal(got, want) {
		t.Fatalf("got %v, %v; want %v", got, err, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestClaimOnAFullDiskLeavesNoDebris(t *testing.T) {
	f := newFixture(t)
	f.full.Store(true)
	_, err := f.Claim()
	for _, err := range []error{err, f.Reclaim(5)} {
		if !errors.Is(err, syscall.ENOSPC) {
			t.Errorf("got %v, want ENOSPC", err)
		}
	}
	f.holds(t, Entry{1, Committed})
}

func TestDamageIsRememberedBesideOlderDebris(t *testing.T) {
	f := newFixture(t)
	f.flush(t, 2)
	f.Condemn(Entry{2, Committed}, errors.New("damaged"))
	must(t, ClearDamage(f.FS, f.Path(2))) // as if the mark had not fitted
	must(t, os.Mkdir(f.PathOf(Entry{2, Pruned}), 0o700))
	for range 2 {
		f.Prune(1)
		f.holds(t, Entry{2, Committed}, Entry{1, Committed})
	}
}

func TestDamagedCopyStaysUntilItsReplacementIsWritten(t *testing.T) {
	f := newFixture(t)
	f.Condemn(Entry{1, Committed}, errors.New("damaged"))
	must(t, f.Reclaim(1))
	f.Abort(1)
	f.holds(t, Entry{1, Committed})
	f.flush(t, 1)
	f.Prune(1)
	f.holds(t, Entry{1, Committed})
	if flushed, err := f.Flushed(1); !flushed || err != nil {
		t.Errorf("got %v, %v; want a sound copy", flushed, err)
	}
}
