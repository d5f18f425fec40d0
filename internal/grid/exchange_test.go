package grid

import (
	"math/rand/v2"
	"slices"
	"testing"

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
