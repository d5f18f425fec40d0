package drill

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/ckpt-go/ckpt/internal/cli/drill/brood"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
)

const (
	// pollPeriod serves where the kernel does not tell of changes, as of those that another node makes.
	pollPeriod     = 10 * time.Millisecond
	recordPeriod   = 100 * time.Millisecond
	progressPeriod = 10 * time.Second
	// firstBeat is when a launch that ticks has surely said so in its record.
	firstBeat = 1500 * time.Millisecond
	// deafSaves is how many saves after a stop show that a program goes on. Two may be its last.
	deafSaves = 3
)

// A watch follows a running launch through its store, and decides when to end it.
type watch struct {
	*drill
	launch *launch
	job    *brood.Brood
	aim    *aim // may be nil

	began, opened    time.Time
	lastSave         time.Time // or the start
	lastRead, told   time.Time // of the records, and to the user
	pinned           int       // the checkpoints that the drill has looked after
	due              time.Time // of the blow, once its checkpoint is there
	alarm            <-chan time.Time
	stalked, escapes int // the save that a kill is waiting in, and those that have got away
	savesAtStop      int
}

// follow returns once the launch has ended or is to be ended, and sets its Ending as far as that is known.
func (w *watch) follow(ctx context.Context) error {
	l, changes := w.launch, newNotifier()
	defer changes.close()
	w.began = time.Now()
	w.lastSave, w.told = w.began, w.began
	changes.add(filepath.Join(l.run.dir, cmp.Or(l.run.within, storeName)))
	for l.Ending == "" {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-w.job.Done():
			l.Ending, l.longestWait = Exited, max(l.longestWait, time.Since(w.lastSave))
			return nil
		case <-changes.changed:
		case <-w.alarm:
		case <-time.After(w.pause()):
		}
		err := w.look(changes)
		if err == nil && w.aim != nil && l.passed(w.aim.step) {
			err = w.strike()
		}
		if err != nil {
			return err
		}
		if l.Ending == "" {
			l.Ending = w.limit()
		}
	}
	return nil
}

// pause returns how long the next look can wait. Rare saves need few, which spares a shared file system.
func (w *watch) pause() time.Duration {
	if w.aim != nil && w.launch.passed(w.aim.step) {
		return pollPeriod
	}
	return min(max(time.Since(w.lastSave)/20, pollPeriod), time.Second)
}

// look reads what is new in the store.
func (w *watch) look(changes *notifier) error {
	l, now := w.launch, time.Now()
	if w.opened.IsZero() || now.Sub(w.lastRead) > recordPeriod {
		w.lastRead = now
		if err := l.readRecords(); err != nil {
			return err
		}
	}
	if w.opened.IsZero() && len(l.records) > 0 {
		w.opened = now
		changes.add(l.run.store().Dir)
		w.job.Muster() // Open is collective, so all ranks are there.
	}
	if err := l.readStore(); err != nil {
		return err
	}
	settings := l.record().Settings
	for ; w.pinned < len(l.saved); w.pinned++ {
		l.longestWait, w.lastSave = max(l.longestWait, now.Sub(w.lastSave)), now
		if settings[keepSetting] == "all" || settings[milestoneSetting] == "1" {
			continue
		}
		// tier.Pin would sync, and so fall behind the program's pruning.
		if err := os.WriteFile(filepath.Join(l.run.store().Dir, tier.PinRecord(l.saved[w.pinned].sequence)), nil, 0o666); err != nil {
			return err
		}
	}
	if now.Sub(w.told) > progressPeriod {
		w.told = now
		w.Logf("%s: running for %v, at step %d", l.run.Name, now.Sub(w.began).Round(time.Second), l.reached())
	}
	return nil
}

// strike deals the blow, if its moment has come. The checkpoint that it is to follow is there.
func (w *watch) strike() error {
	l := w.launch
	switch {
	case l.Signal != "":
		if l.record().Stop == "" {
			w.savesAtStop = len(l.saved)
		} else if len(l.saved) > w.savesAtStop+deafSaves {
			l.Ending = IgnoredSignal
		}
	case w.aim.blow == KillInSave:
		return w.stalk()
	case !w.waited(w.ref.pause):
	case w.aim.blow == Kill:
		w.job.Freeze()
		l.Ending = Killed
	default:
		return w.warn()
	}
	return nil
}

// waited reports whether the aim's share of a span has passed since its first call. It leaves the
// last quarter of the span for the blow to land, and does not wait for less than timers can resolve.
func (w *watch) waited(span time.Duration) bool {
	if w.due.IsZero() {
		w.due = time.Now()
		if span > pollPeriod {
			delay := time.Duration(0.75 * w.aim.delay * float64(span))
			w.due, w.alarm = w.due.Add(delay), time.After(delay)
		}
	}
	return !time.Now().Before(w.due)
}

// stalk freezes the job during a save, and kills it if that save is still unfinished. Otherwise it lets
// the job go on to its next save, while there is one to spare.
func (w *watch) stalk() error {
	l := w.launch
	if l.saving != 0 {
		w.stalked = cmp.Or(w.stalked, l.saving)
		if l.saving == w.stalked && !w.waited(w.ref.save) {
			return nil
		}
	}
	lastChance := w.escapes >= maxTries || l.passed(max(w.ref.steps[len(w.ref.steps)-2], w.aim.step+1))
	if l.saving == 0 && !lastChance {
		return nil
	}
	w.job.Freeze()
	if err := l.readStore(); err != nil || l.saving != 0 || lastChance {
		l.Ending = Killed
		return err
	}
	w.escapes++
	w.job.Thaw()
	return nil
}

func (w *watch) warn() error {
	l := w.launch
	recipient, err := w.job.Warn(w.ref.signal, filepath.Join(l.run.store().Dir, directory.LaunchName))
	if err == nil {
		l.Signal, l.Recipient, w.savesAtStop = w.ref.signal, recipient, len(l.saved)
		return nil
	}
	if locked, _ := l.run.store().LaunchLocked(); !locked {
		w.aim = nil // The program has closed its store meanwhile.
		return nil
	}
	return found(Unsuitable, "cannot send a stop signal: %v", err).advise("Pass --signals 0.")
}

// limit returns the ending of a launch that has gone on for long enough, or nothing.
func (w *watch) limit() Ending {
	l, ref := w.launch, w.ref
	if ref == nil {
		l.cutBy = w.referenceLimit()
		if l.cutBy != "" {
			return Cut
		}
		return ""
	}
	switch {
	case time.Since(w.lastSave) > w.timeout(l):
		return Hung
	case l.wiped, ref.complete && l.passed(ref.end+1), !ref.complete && l.passed(ref.last()):
		return Cut
	case len(l.saved) > 2*len(ref.saved)+most: // Its steps have stopped rising.
		return Cut
	}
	return ""
}

// timeout returns for how long a launch may go without a save.
func (d *drill) timeout(l *launch) time.Duration {
	if l.from != nil && d.Timeout > 0 {
		return d.Timeout
	}
	return max(d.ref.timeout, d.Timeout)
}

// referenceLimit names the limit that the reference run has reached, if any.
func (w *watch) referenceLimit() string {
	l, stored := w.launch, int64(0)
	for _, c := range l.saved {
		stored += c.stored
	}
	surveying := w.Every == 0 && l.record().Settings[intervalSetting] == w.interval() && l.record().First != nil
	switch {
	case time.Since(w.began) > w.Limit:
		return "--limit"
	case stored > w.Space:
		return "--space"
	case len(l.saved) >= most:
		return fmt.Sprintf("the limit of %d checkpoints", most)
	case w.Until == 0 || l.record().First == nil && time.Since(w.opened) < firstBeat:
	case l.passed(w.Until), surveying && l.reached() >= w.Until:
		return "--until"
	}
	return ""
}
