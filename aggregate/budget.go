package aggregate

import (
	"cmp"
	"fmt"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/ckpt-go/ckpt/internal/memory"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// An account is the source of a rank's memory. Package memory documents its functions.
type account struct {
	take          func(grow func(b memory.Budget, spare int64) int64)
	giveBack      func(bytes int64)
	promise       func(bytes int64) (release func())
	checkPromises func(dir string) error
}

// accountOf returns the process's account or, on a pretend host, one that never runs out.
func accountOf(t team.Team) account {
	if !t.Can().Simulated {
		return account{memory.Take, memory.Return, memory.Promise, memory.CheckPromises}
	}
	const plenty = 1 << 40
	return account{
		take:          func(grow func(memory.Budget, int64) int64) { grow(memory.Budget{Rank: plenty, Utmost: plenty}, plenty) },
		giveBack:      func(int64) {},
		promise:       func(int64) func() { return func() {} },
		checkPromises: func(string) error { return nil },
	}
}

// survey brings the node's memory budget up to date, and tells the members what their leader
// knows of the storage. If the attempt's file is to lie in memory,
// the file has priority over the rings, and survey fails as on a full disk
// if it does not fit. It is collective, but each rank returns its own error.
func (a *stager) survey() error {
	const bytes, inMemory, directory, storageRate = 0, 1, 2, 3
	g, sums := a.group, []int64{bytes: a.Bytes(), storageRate: int64(a.group.gauges.storageRate)}
	g.release()
	promises := g.Leads() && g.liesInMemory(a.FS, filepath.Dir(a.Dir))
	if promises {
		sums[inMemory], sums[directory] = 1, a.directoryID()
	}
	err := g.members.Allreduce(sums, team.Sum)
	a.groupBytes, a.InMemory = sums[bytes], sums[inMemory] != 0
	a.seesFile = a.InMemory && sums[directory] != 0 && sums[directory] == a.directoryID()
	a.storageRate = float64(sums[storageRate]) * float64(a.Bytes()) / float64(max(a.groupBytes, 1))
	if promises {
		g.release = g.account.promise(a.groupBytes)
	}
	err = cmp.Or(err, memory.Survey(g.node))
	if err == nil && promises {
		err = g.account.checkPromises(filepath.Dir(a.Dir))
	}
	if err != nil {
		g.release()
	}
	return err
}

// liesInMemory reports whether the files in dir take the node's memory. It remembers
// the answer, since a parallel file system may have to ask all its servers.
func (g *group) liesInMemory(fsys vfs.FS, dir string) bool {
	inMemory, known := g.inMemory[dir]
	if !known {
		inMemory = vfs.InMemory(fsys.Kind(dir))
		g.inMemory[dir] = inMemory
	}
	return inMemory
}

func (g *group) Warm(bytes, limit int64) int { return g.grow(ringSize(bytes), limit) }

// grow enlarges the caller's ring towards size bytes, within the spare memory
// and, if it is positive, limit. It returns the size reached. It is local, and no
// save may be in progress.
func (g *group) grow(size int, limit int64) int {
	want, have := int64(size), int64(len(g.ring.Data()))
	if limit > 0 {
		want = min(want, limit)
	}
	if want > have {
		g.account.take(func(b memory.Budget, spare int64) int64 {
			// The spare memory assumes that the Go heap reaches its target. Many programs
			// never do, so a rank gets a ring for streaming even if nothing is spare.
			want = min(want, max(have+spare, min(streamingRing, b.Free/16))) &^ (vfs.PageSize - 1)
			for want > have && g.ring.Grow(int(want)) != nil {
				want = want / 2 &^ (vfs.PageSize - 1)
			}
			return int64(len(g.ring.Data())) - have
		})
	}
	return min(size, len(g.ring.Data()))
}

// require grows the caller's ring to the few chunks that no save can do without.
// It leaves room for the save's other buffers, which are larger if it encodes or
// assembles chunks. It is local.
func (g *group) require(size int, encodes bool) (err error) {
	buffers := int64(3 << 20)
	if encodes {
		buffers = encoderMemory
	}
	if have := len(g.ring.Data()); size > have {
		g.account.take(func(b memory.Budget, _ int64) int64 {
			if need := int64(size-have) + buffers; need > b.Utmost {
				err = fmt.Errorf("a save needs %d KiB more on each rank, and %d are free: %w", need>>10, max(b.Utmost, 0)>>10, syscall.ENOMEM)
			} else {
				err = g.ring.Grow(size)
			}
			return int64(len(g.ring.Data()) - have)
		})
	}
	return err
}

// cores returns how many cores the caller compresses on, without taking other ranks'. Each needs an
// encoder, so a small Buffer allows fewer.
func (a *stager) cores() int {
	if a.group.encoders.all != nil {
		return len(a.group.encoders.all)
	}
	cores := min(runtime.GOMAXPROCS(0)/a.group.node.Size(), maxEncoders)
	if a.Buffer > 0 {
		cores = min(cores, int(a.Buffer/encoderMemory))
	}
	return max(cores, 1)
}

// affordsEncoders reports whether the group has encoders already, or memory to spare for them.
// It is local.
func (a *stager) affordsEncoders() (affords bool) {
	if a.group.encoders.all != nil {
		return true
	}
	a.group.account.take(func(b memory.Budget, _ int64) int64 {
		affords = b.Rank >= encoderMemory*int64(a.cores())
		return 0
	})
	return affords
}
