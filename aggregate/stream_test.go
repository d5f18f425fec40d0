package aggregate_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/ring"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/testing/memfs"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
	"github.com/ckpt-go/ckpt/internal/testing/stagetest"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
)

// A layoutFunc is a layout that a test defines.
type layoutFunc func(*stage.Attempt, stage.Stager) (stage.Transfer, error)

func (l layoutFunc) Begin(a *stage.Attempt, s stage.Stager) (stage.Transfer, error) { return l(a, s) }

// A sink is an output that passes the segments to a function, and refuses to write
// an index.
type sink func(stage.Segments) error

func (s sink) Drain(segments stage.Segments) error { return s(segments) }
func (sink) Seal([]byte) (stage.Sealed, error)     { return stage.Sealed{}, errors.ErrUnsupported }
func (sink) Abort()                                {}

// stream runs produce on two ranks of a node, with small rings, and drain on their
// leader. It returns the first error of either.
func stream(t *testing.T, produce func(rank int, s stage.Stream), drain sink) error {
	t.Helper()
	j := start(t, stagetest.Config{Hosts: simteam.Nodes(2), Layout: layoutFunc(func(a *stage.Attempt, s stage.Stager) (stage.Transfer, error) {
		if _, err := s.Reserve(a.Buffer); err != nil {
			return nil, err
		}
		var out stage.Output
		if a.Group.Leads() {
			out = drain
		}
		return s.Start(out, func(s stage.Stream) error {
			produce(a.Group.All().Rank(), s)
			return nil
		}, false), nil
	})})
	defer j.Close()
	err := j.Save(stagetest.NewState(0, []int{0}), stagetest.Mode{Buffer: stagetest.SmallBuffer}).Err
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

// Each rank sends ranges of random lengths, some adjacent and some not, in more
// segments than a ring has slots. It drops the start of some with Skip.
func TestPlacedBytesArriveWhereTheyBelong(t *testing.T) {
	const part = 4 << 20
	content, want, got := make([]byte, 2*part), make([]byte, 2*part), make([]byte, 2*part)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content) // it never fails
	segments := 0
	err := stream(t, func(rank int, s stage.Stream) {
		rng := rand.New(rand.NewPCG(1, uint64(rank)))
		for at := rank * part; at < (rank+1)*part-16<<10; at += rng.IntN(2) * rng.IntN(100) {
			n := 1 + rng.IntN(1<<rng.IntN(13))
			skipped := rng.IntN(2) * rng.IntN(n)
			room := s.Next(n, int64(at))
			copy(room, content[at:])
			s.Skip(skipped)
			s.Send(room[skipped:])
			copy(want[at+skipped:], content[at+skipped:at+n])
			at += n
		}
	}, func(ready stage.Segments) error {
		for s := ready.Next(); s != nil; s = ready.Next() {
			if page := uintptr(vfs.NodePageSize); uintptr(unsafe.Pointer(&s.Data[0]))%page != uintptr(s.Offset)%page {
				t.Errorf("the segment for offset %d lies at %p, where direct I/O cannot take it", s.Offset, s.Data)
			}
			copy(got[s.Offset:], s.Data)
			segments++
			s.Done(s.Offset)
		}
		return nil
	})
	if err != nil || !bytes.Equal(got, want) || segments <= 2*ring.Slots {
		t.Errorf("after %d segments and the error %v, the file is as sent: %v", segments, err, bytes.Equal(got, want))
	}
}

// flood sends many times what a small ring holds.
func flood(_ int, s stage.Stream) {
	for i := range int64(100) {
		s.Send(s.Next(8<<10, i<<20))
	}
}

func TestOutputThatGivesUpStrandsNoMember(t *testing.T) {
	if err := stream(t, flood, func(stage.Segments) error { return syscall.EIO }); !errors.Is(err, syscall.EIO) {
		t.Errorf("got %v", err)
	}
}

func TestLeaderNeverWritesBeyondItsExtent(t *testing.T) {
	disk := memfs.New(nil).Process("host")
	f, err := disk.Open("/f", vfs.Create)
	if err != nil {
		t.Fatal(err)
	}
	extent := format.Extent{Offset: vfs.MaxPageSize, Length: vfs.MaxPageSize}
	err = stream(t, func(_ int, s stage.Stream) {
		for range 100 {
			s.Put(0, layout.Box{}, make([]byte, 8<<10), stage.Anywhere)
		}
	}, func(segments stage.Segments) error {
		_, err := segments.WriteAll(f, extent)
		return err
	})
	info, statErr := disk.Stat("/f")
	if statErr != nil || info.Size() > extent.Offset+extent.Length || err == nil || !strings.Contains(err.Error(), "overflows its extent") {
		t.Errorf("got %v, and the file is %v: %v", err, info, statErr)
	}
}
