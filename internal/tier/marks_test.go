package tier

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

type records map[string][]byte

func (r records) Names() ([]string, error)        { return slices.Collect(maps.Keys(r)), nil }
func (r records) Has(name string) bool            { return r[name] != nil }
func (r records) Get(name string) ([]byte, error) { return r[name], nil }

func (r records) Put(name string, data []byte) error {
	r[name] = append([]byte{}, data...)
	return nil
}

func (r records) Delete(name string) error {
	delete(r, name)
	return nil
}

// However a run goes back and forth, the checkpoints that are not abandoned are the ancestors of its state.
func TestAbandonedAreAllButTheAncestors(t *testing.T) {
	for seed := range uint64(500) {
		rng, store := rand.New(rand.NewPCG(seed, 0)), records{"ckpt-1.pin": {}, "ckpt-00000001.rollback-to-x": {}}
		parents, head := []int{0, 0}, 1 // by sequence number
		read := func() *Marks {
			m, _ := ReadMarks(store, len(parents)-1)
			return m
		}
		for range 12 {
			to, event := 1+rng.IntN(len(parents)-1), rng.IntN(5)
			if event > 0 { // A job starts.
				_ = read().DropPending(store)
			}
			switch event {
			case 0: // the command
				_, head = read().GoBack(store, to, false), to
			case 1: // a job that goes back, and dies in its save
				_ = read().GoBack(store, to, true)
			case 2:
				_, head = read().GoBack(store, to, true), to
				fallthrough
			default:
				parents, head = append(parents, head), len(parents)
			}
			if event == 2 && rng.IntN(2) == 0 { // The job may die before this.
				_ = read().Confirm(store)
			}
			marks := read()
			for n, ancestor := len(parents)-1, head; n > 0; n-- {
				if marks.Abandoned(n) == (n == ancestor) {
					t.Fatalf("seed %d: with the parents %v and the head %d, the marks %+v are wrong about %d", seed, parents, head, marks.rollbacks, n)
				}
				if n == ancestor {
					ancestor = parents[n]
				}
			}
		}
	}
}
