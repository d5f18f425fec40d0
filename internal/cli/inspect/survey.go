package inspect

import (
	"iter"
	"slices"
	"sync"

	"github.com/ckpt-go/ckpt/internal/vfs"
)

// distantLooks is how many checkpoints in a bucket are looked at together, since each look mostly waits.
const distantLooks = 16

// Survey yields some checkpoints of one store in order, each with what look returns for it. Calls to
// look may be concurrent.
func Survey[T any](checkpoints []Checkpoint, look func(Checkpoint) T) iter.Seq2[Checkpoint, T] {
	return func(yield func(Checkpoint, T) bool) {
		results := make([]T, 1)
		if len(checkpoints) > 0 && vfs.IsURL(checkpoints[0].Dir) {
			results = make([]T, distantLooks)
		}
		for batch := range slices.Chunk(checkpoints, len(results)) {
			var looks sync.WaitGroup
			for i := 1; i < len(batch); i++ {
				looks.Go(func() { results[i] = look(batch[i]) })
			}
			results[0] = look(batch[0])
			looks.Wait()
			for i, c := range batch {
				if !yield(c, results[i]) {
					return
				}
			}
		}
	}
}
