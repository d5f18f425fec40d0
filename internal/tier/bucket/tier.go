package bucket

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/task"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A Tier is a store in a bucket that a job has open. It implements tier.Home.
type Tier struct {
	*Store
	*directory.Journal // nil unless this is rank 0 of a job that writes the store
	config             directory.Config

	lease  *lease // likewise
	eraser task.Runner

	// A flush goes on beside the next saves, which use the ledger.
	mu      sync.Mutex
	last    int          // the highest sequence number that was seen or reserved
	active  map[int]bool // this job's attempts that are in progress
	damaged map[int]bool // also where the mark could not be stored
	untidy  bool         // something may be left to erase
}

// Open returns the tier of a URL, whose objects the config's file system must show. Unless that is
// read-only, it takes the lease, and clears the debris of dead jobs. It is collective.
func Open(c directory.Config, dial Dialer) (*Tier, error) {
	store, err := NewStore(c.FS, dial, c.Dir)
	if err := team.Agree(c.Team, err); err != nil {
		return nil, err
	}
	t := &Tier{Store: store, config: c, active: map[int]bool{}, damaged: map[int]bool{}}
	token, err := team.Decide(c.Team, t.openOnFirst)
	if err == nil {
		err = t.checkNodes(token)
	}
	if err != nil {
		_ = t.Close() // all ranks must return the same error
		return nil, err
	}
	return t, nil
}

// openOnFirst returns the token of the lease, if it takes that.
func (t *Tier) openOnFirst() (token string, _ error) {
	if _, err := t.Entries(); err != nil || t.config.ReadOnly { // before the lease lands in a wrong place
		return "", err
	}
	l, err := takeLease(t.root.child(directory.LockName), vfs.Join(t.Dir, directory.LockName), t.config.Team.Host(), t.config.Clock, t.config.Log)
	if err != nil {
		return "", err
	}
	t.lease, t.Journal = l, directory.NewJournal(t.Store.Store)
	entries, err := t.Entries()
	if err != nil {
		return "", err
	}
	if t.last, err = t.ResumeNumbering(entries); err != nil {
		return "", err
	}
	t.sweep()
	return l.token, nil
}

// checkNodes makes sure that every node reaches the same store, since each has an environment of its own.
func (t *Tier) checkNodes(token string) error {
	all := t.config.Team
	node, err := all.SplitNode()
	if err != nil {
		return err
	}
	if node.Rank() == 0 && all.Rank() != 0 {
		var h holder
		h, _, err = (&lease{place: t.root.child(directory.LockName), url: t.Dir}).read()
		if err == nil && token != "" && h.Token != token {
			err = errs.Mismatch("%s is another store at %s than on rank 0", t.Dir, t.root.Server())
		}
		if err != nil {
			err = fmt.Errorf("%w; every node needs the AWS_ variables, which mpirun passes on only with -x", err)
		}
	}
	return team.Agree(all, errors.Join(err, node.Free()))
}

// Close implements tier.Tier.
func (t *Tier) Close() error {
	<-t.Idle()
	t.Journal.Close()
	if t.lease != nil {
		t.warn("cannot release the lease; it runs out by itself", t.lease.release())
	}
	return nil
}

// List implements tier.Catalog.
func (t *Tier) List() ([]tier.Entry, error) { return t.Listed(directory.Committed) }

// Manifest implements tier.Catalog.
func (t *Tier) Manifest(sequence int) (*format.Manifest, error) { return t.readManifest(sequence) }

// Inspect implements tier.Catalog.
func (t *Tier) Inspect(sequence int) (tier.Condition, error) {
	f, err := t.factsOf(sequence)
	if errors.Is(err, errs.ErrCorrupt) {
		return tier.Condition{Damaged: true}, nil
	}
	if err != nil {
		return tier.Condition{}, err
	}
	_, marked, err := directory.Damage(t.FS, t.Path(sequence))
	t.mu.Lock()
	defer t.mu.Unlock()
	f.Damaged = marked || t.damaged[sequence]
	return f.Condition, err
}

// Mark implements tier.Catalog.
func (t *Tier) Mark(sequence int, damage error) {
	if t.lease == nil {
		return
	}
	t.mu.Lock()
	t.damaged[sequence] = damage != nil
	t.mu.Unlock()
	if damage != nil {
		t.warn("cannot mark a damaged checkpoint", directory.MarkDamaged(t.FS, t.Path(sequence), damage))
	} else {
		t.warn("cannot clear a mark of damage", directory.ClearDamage(t.FS, t.Path(sequence)))
	}
}

// Remove implements tier.Tier. It needs no communication, and waits only for the markers.
func (t *Tier) Remove(expired, _ []int) error {
	if t.lease == nil {
		return nil
	}
	<-t.Idle()
	t.mu.Lock()
	untidy := t.untidy
	t.mu.Unlock()
	if len(expired) == 0 && !untidy {
		return nil
	}
	err := t.lease.check()
	for i := 0; i < len(expired) && err == nil; i++ {
		_, err = t.Prune(expired[i])
	}
	t.warn("cannot prune", err)
	t.sweep()
	return nil
}

// Idle implements tier.Tier.
func (t *Tier) Idle() <-chan struct{} { return t.eraser.Idle() }

// sweep starts to clear away failed attempts, and to erase all that is retired.
func (t *Tier) sweep() {
	t.eraser.Go(func() {
		t.setUntidy(false)
		again, err := t.tidy()
		if again || err != nil {
			t.setUntidy(true)
		}
		t.warn("cannot delete an old checkpoint", err)
	})
}

func (t *Tier) setUntidy(untidy bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.untidy = untidy
}

// attempts returns the highest sequence number so far, and a function that reports whether an attempt
// that a later listing shows may be in progress.
func (t *Tier) attempts() (last int, running func(sequence int) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	last, active := t.last, maps.Clone(t.active)
	return last, func(sequence int) bool { return active[sequence] || sequence > last }
}

func (t *Tier) tidy() (again bool, _ error) {
	_, running := t.attempts() // Only the ledger begins attempts meanwhile, and those have higher numbers.
	c, err := t.census()
	if err == nil {
		err = t.lease.check() // So the census shows no attempt of a later writer.
	}
	c.entries = slices.DeleteFunc(c.entries, func(e directory.Entry) bool {
		return e.State != directory.Committed && running(e.Sequence)
	})
	for i := 0; i < len(c.entries) && err == nil; i++ {
		switch e := &c.entries[i]; {
		case e.State == directory.Partial:
			e.State, err = directory.Pruned, t.retire(e.Sequence)
		case e.State == directory.Pruned && c.spared[e.Sequence]:
			t.config.Log.Warn("ckpt: a checkpoint was pinned while it was pruned; delete this marker, or its pin", "marker", t.PathOf(*e))
		case e.State == directory.Committed && c.marked(e.Sequence, directory.Partial) && !running(e.Sequence):
			err = t.root.Delete(t.entry(e.Sequence, directory.Partial).key)
		}
	}
	if err != nil {
		return true, err
	}
	return t.eraseRetired(c)
}

// warn logs a failure that costs only space or time.
func (t *Tier) warn(what string, err error) {
	if err != nil {
		t.config.Log.Warn("ckpt: "+what, "err", err)
	}
}
