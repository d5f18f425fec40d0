package grid

import (
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
	"github.com/ckpt-go/ckpt/layout"
)

func TestExchangerDeliversEachPieceOnce(t *testing.T) {
	const ranks, pieces = 4, 200
	arrays := []layout.Array{{Shape: shape, Type: &layout.Type{Class: layout.Uint, Size: 1}}}
	// Some pieces exceed the smaller messages, and many share the larger ones.
	for seed, messageSize := range []int{1, 40, 1 << 10} {
		arrivals := make([]int, ranks*pieces)
		simteam.Run(t, simteam.Config{Hosts: simteam.Nodes(ranks), Seed: uint64(seed)}, func(r *simteam.Rank) {
			x := NewExchanger(r.World, arrays, 2, messageSize)
			defer x.Recycle()
			r.Check(x.Run(2, func(senders []Sender) {
				rng := rand.New(rand.NewPCG(uint64(seed), uint64(r.ID)))
				for i := range pieces {
					slot, box := r.ID*pieces+i, randomBox(rng)
					copy(senders[i%2].Add(slot/7%ranks, 0, slot, box).Data, cells(box))
				}
			}, func(_, slot int, piece View) {
				if slot/7%ranks != r.ID || !slices.Equal(piece.Data, cells(piece.Box)) {
					r.Fatalf("piece %d is at the wrong rank, or %v holds %v", slot, piece.Box, piece.Data)
				}
				arrivals[slot]++
			}))
		})
		if slices.Min(arrivals) != 1 || slices.Max(arrivals) != 1 {
			t.Errorf("with messages of %d bytes, the pieces arrived %v times", messageSize, arrivals)
		}
	}
}

// A failingSharer is a team whose exchange fails while other ranks are reading its messages.
type failingSharer struct {
	team.Team
	reading, copies [][]byte
}

func (*failingSharer) ShareBuffers(_ []int, count, size int) ([][]byte, func(), error) {
	return slices.Collect(slices.Chunk(make([]byte, count*size), size)), func() {}, nil
}

func (s *failingSharer) Exchange(out <-chan team.Message, _ func(int, []byte)) error {
	for m := range out {
		s.reading, s.copies = append(s.reading, m.Data), append(s.copies, slices.Clone(m.Data))
		m.Abandon()
	}
	return io.ErrClosedPipe
}

func TestFailedExchangeLeavesSharedMessagesAsTheyAre(t *testing.T) {
	s := &failingSharer{Team: team.Solo}
	x := NewExchanger(s, []layout.Array{{Shape: []int{100}, Type: &layout.Type{Class: layout.Uint, Size: 1}}}, 2, 1)
	end, err := x.Share([]int{1})
	if err != nil {
		t.Fatal(err)
	}
	defer end()
	err = x.Run(1, func(senders []Sender) {
		for i := range 9 {
			senders[0].Add(1, 0, i, Span(i, i+1)).Data[0] = byte(i)
		}
	}, nil)
	if !errors.Is(err, io.ErrClosedPipe) || len(s.reading) != 9 || !slices.EqualFunc(s.reading, s.copies, slices.Equal) {
		t.Errorf("got %v, and the messages %v have become %v", err, s.copies, s.reading)
	}
}
