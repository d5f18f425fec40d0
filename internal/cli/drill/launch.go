package drill

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ckpt-go/ckpt/internal/cli/drill/brood"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
)

// lockPatience is how long the ranks on other nodes may take to end after their launcher.
const lockPatience = time.Minute

// A launch is what the drill has seen of a [Launch].
type launch struct {
	Launch
	run  *run
	from *int // the step that it was to restore, if it is a restart
	log  string

	before  time.Time       // when the store's last launch before it began
	records []format.Launch // one for each time that it has opened the store
	wiped   bool            // it has removed the store that it was given
	newest  int             // the highest sequence number that has been seen
	saved   []checkpoint
	saving  int // the sequence number of the save that is under way, or 0

	longestWait time.Duration // for a save, or for the end
	cutBy       string        // the limit for which the drill has cut it short
	common      int           // how many of its steps after the restart the reference has too
}

// launch runs the command once, strikes it if a is not nil, and leaves the store ready for a restart.
func (d *drill) launch(ctx context.Context, r *run, ranks int, a *aim) (*launch, error) {
	l := &launch{run: r, from: r.resume, log: filepath.Join(r.dir, fmt.Sprintf("launch-%d.log", len(r.Launches)+1))}
	if ranks != d.baseRanks() {
		r.moved = ranks
	}
	if err := l.skipEarlier(); err != nil {
		return nil, err
	}
	log, err := os.Create(l.log)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }() // Only the command writes it.
	job, err := brood.Start(expand(d.Command, filepath.Join(r.dir, storeName), ranks), d.environ(), log)
	if err != nil {
		return nil, err
	}
	w := &watch{drill: d, launch: l, job: job, aim: a}
	err = w.follow(ctx)
	exit, failure := job.End()
	if err := cmp.Or(failure, err); err != nil {
		return nil, err
	}
	if exit.Leftovers > 0 {
		d.note("The command left processes running, which the drill has ended.")
	}
	if err := l.settle(ctx); err != nil {
		return nil, err
	}
	if err := d.classify(l, a, exit.Status); err != nil {
		return nil, err
	}
	r.Launches = append(r.Launches, l.Launch)
	d.Logf("%s: %v", r.Name, l.Launch)
	return l, nil
}

// skipEarlier notes what earlier launches have left in the store.
func (l *launch) skipEarlier() error {
	records, err := l.run.records()
	if len(records) == 0 || err != nil {
		return err
	}
	l.before = records[len(records)-1].Began
	entries, err := l.run.store().Entries()
	if len(entries) > 0 {
		// The next launch may clear away an unfinished save, and use its number again.
		i := slices.IndexFunc(entries, func(e directory.Entry) bool { return e.State == directory.Committed })
		l.newest = entries[max(i, 0)].Sequence
	}
	return err
}

// readRecords brings l.records up to date. It returns a finding if the program's settings rule out a drill.
func (l *launch) readRecords() error {
	records, err := l.run.records()
	if len(records) == 0 || err != nil {
		return err
	}
	i := slices.IndexFunc(records, func(r format.Launch) bool { return r.Began.Equal(l.before) })
	if len(records[i+1:]) == 0 {
		return nil
	}
	l.records = records[i+1:]
	l.wiped = l.from != nil && l.records[0].Number == 1
	for _, name := range outside {
		if value := l.record().Settings[name]; value != "" {
			return found(Unsuitable, "the program or the command sets %s=%s, which the drill cannot override", name, value).
				advise("A drill needs all checkpoints in its own directory, and restarts from the newest. Leave that option unset.")
		}
	}
	return nil
}

// record returns the latest record, which is zero if there is none.
func (l *launch) record() format.Launch {
	if len(l.records) == 0 {
		return format.Launch{}
	}
	return l.records[len(l.records)-1]
}

// readStore brings l.saved and l.saving up to date.
func (l *launch) readStore() error {
	if len(l.records) == 0 {
		return nil
	}
	entries, err := l.run.store().Entries()
	l.saving = 0
	for _, e := range slices.Backward(entries) {
		switch {
		case e.Sequence <= l.newest:
		case e.State == directory.Partial && len(l.saved) > 0: // An earlier one may be what a kill has left.
			l.saving = e.Sequence
		case e.State == directory.Committed:
			c := checkpoint{sequence: e.Sequence}
			m, err := l.run.checkpoint(c).Manifest()
			l.newest, l.saving = e.Sequence, 0
			if err == nil {
				l.saved = append(l.saved, checkpoint{e.Sequence, m.Step, m.Stored})
			} else if !l.run.pruned(c) {
				return err
			}
		}
	}
	return err
}

// settle waits until nothing writes the store, and takes a last look at it.
func (l *launch) settle(ctx context.Context) error {
	if err := l.readRecords(); err != nil || len(l.records) == 0 {
		return err
	}
	for began := time.Now(); ; time.Sleep(pollPeriod) {
		if locked, _ := l.run.store().LaunchLocked(); !locked { // Without locks there is no telling.
			break
		}
		if time.Since(began) > lockPatience || ctx.Err() != nil {
			return cmp.Or[error](tier.RequestHalt(l.run.store()), context.Cause(ctx),
				found(Unsuitable, "the job goes on although the command has ended, and has been asked to halt").
					advise("The command must run the job itself, and not submit it."))
		}
	}
	err := cmp.Or(l.readRecords(), l.readStore())
	l.saved = slices.DeleteFunc(l.saved, l.run.pruned)
	return err
}

// steps returns the steps that l has saved. One that it has saved twice in a row counts once.
func (l *launch) steps() []int {
	steps := make([]int, len(l.saved))
	for i, c := range l.saved {
		steps[i] = c.step
	}
	return slices.Compact(steps)
}

// passed reports whether l has saved a step, or a later one.
func (l *launch) passed(step int) bool {
	return len(l.saved) > 0 && l.saved[len(l.saved)-1].step >= step
}

// reached returns the last step that l is known to have reached.
func (l *launch) reached() (step int) {
	if last := l.record().Last; last != nil {
		step = last.Step
	}
	if l.passed(step) {
		step = l.saved[len(l.saved)-1].step
	}
	return step
}

// classify completes the report of a launch from what its store shows, whatever the drill has aimed at.
func (d *drill) classify(l *launch, a *aim, status int) error {
	record := l.record()
	l.Ranks = record.Ranks
	if i := slices.IndexFunc(l.records, func(r format.Launch) bool { return r.Restored != nil }); i >= 0 {
		l.Restored = &l.records[i].Restored.Step
	}
	if len(l.saved) > 0 {
		l.Saved = &l.saved[len(l.saved)-1].step
	}
	if l.Ending == Exited {
		l.Status = &status
	}
	if a == nil {
		return nil
	}
	l.Aim = a.blow
	signalled := l.Ending == Exited && l.Signal != "" && record.Error == ""
	switch {
	case !signalled && l.Ending != Killed && l.Ending != IgnoredSignal:
		if l.Ending == Exited && status == 0 {
			l.Ending = TooLate
		}
		return nil
	case !l.passed(a.step):
		return found(Unsuitable, "the program removes its checkpoints faster than the drill can pin them").
			advise("Leave Keep or Milestone unset in its options.")
	case l.passed(d.ref.last()) && (d.ref.complete || l.Ending != Killed):
		l.Ending = TooLate
		return nil
	case signalled && record.Stop != "" && *l.Saved >= l.reached():
		l.Ending = Stopped
		if !record.Closed {
			d.note("After a stop signal, the program exited with status %d without closing its store. Make sure that it has not crashed.", status)
		}
	case signalled:
		l.Ending = DiedOfSignal
	case l.Ending == Killed:
		return d.afterKill(l, a)
	}
	l.run.resume = l.Saved
	return nil
}

// afterKill makes the checkpoint that was aimed at the one to restore. So the seed decides the step of
// a restart, and not the time that the kill took to land.
func (d *drill) afterKill(l *launch, a *aim) error {
	if l.saving != 0 {
		l.Ending = KilledInSave
	}
	target := l.saved[slices.IndexFunc(l.saved, func(c checkpoint) bool { return c.step >= a.step })]
	l.run.resume = &target.step
	switch {
	case target.step >= d.ref.last():
		l.Ending = TooLate
	case target.step != *l.Saved:
		l.RolledBack = &target.step
		return l.run.checkpoint(target).Rollback()
	}
	return nil
}
