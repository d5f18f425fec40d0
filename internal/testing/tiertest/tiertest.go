// Package tiertest is the conformance suite of tier.Tier. Every kind of tier runs it.
package tiertest

import (
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ckpt-go/ckpt/aggregate"
	"github.com/ckpt-go/ckpt/internal/clock"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// An Env is what one rank has for opening a tier. The file system has the volumes of a
// simjob.Cluster, and the job has three nodes.
type Env struct {
	Group    stage.Group // of the caller's node
	FS       vfs.FS
	Dir      string // of the home
	Clock    clock.Clock
	Log      *slog.Logger
	ReadOnly bool
}

// An Opener opens a tier, and returns the function that closes it. Both are collective.
type Opener func(Env) (_ tier.Tier, release func() error, _ error)

// Conform checks what tier.Tier promises and, if the tier is one, what tier.Home does.
func Conform(t *testing.T, open Opener) {
	ConformAt(t, open, func(*testing.T) Remote { return nowhere{} })
}

// A Remote is storage outside the cluster, in which the home lies.
type Remote interface {
	// Dir returns the name of the home.
	Dir() string
	// Layout returns the layout that fills a tier's files.
	Layout(tier.Tier) stage.Layout
	// Contents returns all files, by their names within the home.
	Contents() map[string]string
	// Reset makes the home what a job leaves that has died at the time of an earlier Contents.
	Reset(map[string]string)
}

// nowhere is the Remote of a home that lies on the cluster's disk.
type nowhere struct{}

func (nowhere) Dir() string                   { return simjob.Dir }
func (nowhere) Layout(tier.Tier) stage.Layout { return aggregate.NodeFiles{} }
func (nowhere) Contents() map[string]string   { return nil }
func (nowhere) Reset(map[string]string)       {}

// ConformAt is Conform with a home in remote storage, of which each check gets its own.
func ConformAt(t *testing.T, open Opener, remote func(*testing.T) Remote) {
	for name, check := range map[string]func(*testing.T, Opener, storage){
		"commit": checkCommit, "durability": checkDurability, "abort": checkAbort, "marks": checkMarks,
		"remove": checkRemove, "read-only": checkReadOnly, "home": checkHome,
	} {
		t.Run(name, func(t *testing.T) { check(t, open, storage{simjob.NewCluster(t, 1), remote(t)}) })
	}
}

func checkCommit(t *testing.T, open Opener, c storage) {
	run(t, open, c, false, func(r *rank) {
		r.wantList()
		first := r.save(10)
		attempt, m := r.attempt(20, 0, sealed)
		r.wantList(first)
		if same, err := team.AgreeOn(r.World, nil, int64(m.Sequence)); !same || err != nil || m.Sequence <= first || len(r.Places()) == 0 {
			r.Fatalf("after number %d comes %d, in the places %q: %v", first, m.Sequence, r.Places(), err)
		}
		r.Check(team.OnFirst(r.World, attempt.Commit))
		r.wantList(m.Sequence, first)
		r.wantState(attempt.Source(r.manifest(m.Sequence)), 20)
		r.wantCheckpoint(first, 10)
		r.once(func() {
			if _, err := r.Manifest(m.Sequence + 1); !errors.Is(err, errs.ErrCorrupt) {
				r.Errorf("a missing manifest gives %v", err)
			}
		})
	})
}

func checkDurability(t *testing.T, open Opener, c storage) {
	var cut storage
	var remote map[string]string
	var sequence int
	run(t, open, c, false, func(r *rank) {
		saved := r.save(10)
		attempt, _ := r.attempt(20, 0, sealed)
		r.once(func() {
			cut, remote, sequence = storage{c.With(c.Disk.Synced()), c.Remote}, c.Contents(), saved
			attempt.Abort()
		})
	})
	cut.Reset(remote)
	run(t, open, cut, false, func(r *rank) {
		r.wantList(sequence)
		r.wantCheckpoint(sequence, 10)
		r.wantCheckpoint(r.save(30), 30)
	})
}

func checkAbort(t *testing.T, open Opener, c storage) {
	run(t, open, c, false, func(r *rank) {
		for until := begun; until <= sealed; until++ {
			attempt, _ := r.attempt(10, 0, until)
			if until == written {
				if err := attempt.Seal(syscall.EIO); r.ID == 0 && !errors.Is(err, syscall.EIO) {
					r.Errorf("Seal has turned the error of the write into %v", err)
				}
			}
			r.once(attempt.Abort)
			r.Check(r.Remove(nil, nil))
			r.wantList()
			r.once(func() {
				if left := c.dataFiles(); len(left) > 0 {
					r.Errorf("an abort at stage %d has left %v", until, left)
				}
			})
		}
		r.wantCheckpoint(r.save(20), 20)
	})
}

func checkMarks(t *testing.T, open Opener, c storage) {
	run(t, open, c, false, func(r *rank) {
		first, second := r.save(10), r.save(20)
		for _, damage := range []error{errs.ErrCorrupt, nil} {
			r.once(func() {
				r.Mark(second, damage)
				other, otherErr := r.Inspect(first)
				marked, err := r.Inspect(second)
				if err != nil || otherErr != nil || other.Damaged || marked.Damaged != (damage != nil) {
					r.Errorf("after a mark of %v: %+v, %v; and the other: %+v, %v", damage, marked, err, other, otherErr)
				}
			})
			r.wantList(second, first)
		}
	})
}

func checkRemove(t *testing.T, open Opener, c storage) {
	run(t, open, c, false, func(r *rank) {
		var saved []int
		for step := range 3 {
			saved = append(saved, r.save(step))
			r.Check(r.Remove(nil, nil))
		}
		var expired, spare []int // only rank 0's count
		if r.ID == 0 {
			expired = saved[:1]
			if len(r.Places()) > 1 {
				spare = saved[1:2]
			}
		}
		r.Check(r.Remove(expired, spare))
		r.wantList(saved[2], saved[1])
		r.wantCheckpoint(saved[1], 1)
		r.wantCheckpoint(saved[2], 2)
		r.Check(r.Remove(saved[1:], nil))
		r.once(func() {
			if left := c.dataFiles(); len(left) > 0 {
				r.Errorf("%v are left", left)
			}
		})
		if next := r.save(3); next <= saved[2] {
			r.Errorf("number %d is used again", next)
		}
	})
}

func checkReadOnly(t *testing.T, open Opener, c storage) {
	var sequence int
	run(t, open, c, false, func(r *rank) {
		saved := r.save(10)
		r.once(func() { sequence = saved })
	})
	before, remote := c.Disk.Key(), c.Contents()
	run(t, open, c, true, func(r *rank) {
		r.wantList(sequence)
		r.wantCheckpoint(sequence, 10)
		r.once(func() {
			r.Mark(sequence, errs.ErrCorrupt)
			if home, ok := r.Tier.(tier.Home); ok {
				r.Check(errors.Join(home.Log(format.Event{Op: format.OpRestore}), home.NoteLaunch(new(format.Launch))))
			}
		})
	})
	if c.Disk.Key() != before || !maps.Equal(c.Contents(), remote) {
		t.Error("the storage has changed")
	}
}

func checkHome(t *testing.T, open Opener, c storage) {
	run(t, open, c, false, func(r *rank) {
		home, ok := r.Tier.(tier.Home)
		if !ok {
			return
		}
		if _, _, err := open(r.env); !errors.Is(err, errs.ErrLocked) {
			r.Fatalf("a second writer gets %v", err)
		}
		r.once(func() {
			checkRecords(r, home)
			checkLaunch(r, home)
			if err := home.Absence(); !errors.Is(err, errs.ErrNoCheckpoint) {
				r.Errorf("a new store is empty because of %v", err)
			}
		})
		attempt, _ := r.attempt(10, 7, sealed)
		r.Check(team.OnFirst(r.World, attempt.Commit))
		r.wantCheckpoint(7, 10)
		r.wantList(r.save(20), 7)
		r.once(func() {
			r.Check(errors.Join(home.Absence(), home.Log(format.Event{Op: format.OpSave, Step: 20, Outcome: format.OK})))
		})
		r.Check(r.Remove([]int{7, 8}, nil))
		r.once(func() {
			history, err := home.History()
			if absence := home.Absence(); err != nil || len(history) != 1 || history[0].Step != 20 || !errors.Is(absence, errs.ErrCorrupt) {
				r.Errorf("the history is %v, %v, and the store is empty because of %v", history, err, absence)
			}
		})
	})
}

func checkLaunch(r *rank, home tier.Home) {
	for _, text := range []string{strings.Repeat("long ", 1000), "short"} {
		l := format.Launch{Error: text}
		r.Check(home.NoteLaunch(&l))
		if all, err := home.Launches(); err != nil || l.Number != 1 || len(all) != 1 || all[0].Number != 1 || all[0].Error != text {
			r.Errorf("noted launch %d, and got %v, %v", l.Number, all, err)
		}
	}
}

func checkRecords(r *rank, records tier.Records) {
	const name = tier.HaltRecord
	for _, text := range []string{"a long text", "short", ""} {
		r.Check(records.Put(name, []byte(text)))
		if got, err := records.Get(name); err != nil || string(got) != text || !records.Has(name) || !listed(records, name) {
			r.Errorf("put %q, got %q, %v", text, got, err)
		}
	}
	r.Check(errors.Join(records.Delete(name), records.Delete(name)))
	if _, err := records.Get(name); !errors.Is(err, fs.ErrNotExist) || records.Has(name) || listed(records, name) {
		r.Errorf("a deleted record gives %v", err)
	}
}

func listed(records tier.Records, name string) bool {
	names, err := records.Names()
	return err == nil && slices.Contains(names, name)
}
