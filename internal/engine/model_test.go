package engine_test

import (
	"flag"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"
)

// The model test draws random lives of stores: jobs that save, tick and die, nodes that are
// lost, and people who copy and delete directories. It checks each life against a model of
// what the manual promises: whatever was acknowledged and is due to be kept restores exactly,
// and a fresh start happens only if nothing was ever saved, or the whole store was deleted.

var (
	seed  = flag.Uint64("seed", 1, "the seed of the first life, and of the sweeps' samples")
	lives = flag.Int("lives", 200, "the number of lives that the model test draws")
)

// actionsIn returns the length of a life. Most faults need few actions, and some need many.
func actionsIn(seed uint64) int {
	if seed%20 == 0 {
		return 60
	}
	return 10
}

func TestLivesFollowTheModel(t *testing.T) {
	var mu sync.Mutex
	counts, began, workers := map[string]int{}, time.Now(), runtime.GOMAXPROCS(0)
	t.Run("lives", func(t *testing.T) {
		for worker := range workers {
			t.Run(fmt.Sprint(worker), func(t *testing.T) {
				t.Parallel()
				for life := worker; life < *lives; life += workers {
					w := newWorld(t, *seed+uint64(life))
					for range actionsIn(*seed + uint64(life)) {
						w.act()
					}
					w.end()
					mu.Lock()
					for event, n := range w.counts {
						counts[event] += n
					}
					mu.Unlock()
				}
			})
		}
	})
	t.Logf("%d lives in %v: %v", *lives, time.Since(began).Round(time.Millisecond), counts)
	if counts["restores that the model demanded"] == 0 {
		t.Error("the model demanded nothing")
	}
}
