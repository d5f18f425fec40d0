package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/tier/home"
)

// Health is what is known of a checkpoint's condition.
type Health string

// The conditions.
const (
	OK         Health = "ok"
	Damaged    Health = "damaged"
	Newer      Health = "newer-format"
	Unreadable Health = "unreadable" // an I/O error, which says nothing of the data
	Partial    Health = "partial"    // being written, or left by a job that died
	Pruned     Health = "pruned"
	Suspect    Health = "suspect" // restoring it has crashed the program
	Local      Health = "local"   // its data is on the nodes, and cannot be judged from here
)

func healthOf(err error) Health {
	switch {
	case err == nil:
		return OK
	case errors.Is(err, errPruned):
		return Pruned
	case errors.Is(err, errLocal):
		return Local
	case errors.Is(err, errs.ErrCorrupt):
		return Damaged
	case errors.Is(err, errs.ErrVersion):
		return Newer
	}
	return Unreadable
}

// A Summary is one line of a listing.
type Summary struct {
	Path    string `json:"path"`
	Tier    string `json:"tier"`
	Health  Health `json:"health"`
	Problem string `json:"problem,omitempty"`
	Standing
	// Facts is nil if the manifest could not be read.
	*Facts

	condition *tier.Condition // if all that it rests on could be read
}

// Facts are the main figures of a manifest.
type Facts struct {
	Sequence int       `json:"sequence"`
	Step     int       `json:"step"`
	Time     time.Time `json:"time"`
	Ranks    int       `json:"ranks"`
	Layout   string    `json:"layout"`
	Bytes    int64     `json:"bytes"`
	Stored   int64     `json:"stored"`
	Ratio    float64   `json:"ratio"`

	Parent *format.Parent `json:"parent,omitempty"`
}

// List summarizes the checkpoints, oldest first.
func (t *Target) List() []Summary {
	list, listed, known := []Summary{}, []Checkpoint{}, map[int]tier.Condition{}
	for c, s := range Survey(t.Checkpoints, Checkpoint.summary) {
		if s.Health == Pruned || c.State == directory.Pruned {
			continue
		}
		list, listed = append(list, s), append(listed, c)
		if s.condition != nil && c.State == directory.Committed {
			known[c.Sequence] = *s.condition
		}
	}
	i := 0
	for _, standing := range Survey(listed, t.standings(known)) {
		list[i].Standing = standing
		i++
	}
	return list
}

// summary judges a checkpoint by its manifest, the sizes of its files and any
// mark of damage. It reads no data.
func (c Checkpoint) summary() Summary {
	c.FS = home.Listed(c.FS, c.Dir)
	if c.State == directory.Partial {
		return c.judge(Partial, nil)
	}
	m, err := c.Manifest()
	if err != nil {
		return c.judge(healthOf(err), err)
	}
	return c.summarize(m)
}

func (c Checkpoint) summarize(m *format.Manifest) Summary {
	s := c.judge(Local, nil)
	if m.Local == nil {
		mark := c.mark()
		err := c.Explain(cmp.Or(mark, c.source(m).CheckFiles()))
		s = c.judge(healthOf(err), err)
		if healthOf(mark) != Unreadable {
			s.condition = new(tier.ConditionOf(m))
			s.condition.Damaged = mark != nil
		}
	}
	if s.Problem == "" && c.suspect {
		s.Health = Suspect
	}
	s.Facts = &Facts{m.Sequence, m.Step, m.Time, m.Ranks, m.Layout, m.Bytes, m.Stored, 1, m.Parent}
	if m.Stored > 0 {
		s.Ratio = float64(m.Bytes) / float64(m.Stored)
	}
	return s
}

func (c Checkpoint) judge(health Health, cause error) Summary {
	s := Summary{Path: c.Dir, Tier: c.tiers(), Health: health}
	if cause != nil {
		s.Problem = cause.Error()
	}
	return s
}

// tiers says where the checkpoint lies, as in "$TMPDIR (xor), main".
func (c Checkpoint) tiers() string {
	var tiers []string
	if c.inLedger {
		if m, _, err := c.store().Manifest(directory.Entry{Sequence: c.Sequence, State: directory.Local}); err == nil {
			tiers = append(tiers, fmt.Sprintf("%s (%s)", m.Local.Tier, m.Local.Scheme))
		}
	}
	if c.State != directory.Local {
		tiers = append(tiers, format.MainTier)
	}
	return cmp.Or(strings.Join(tiers, ", "), "-")
}

// mark returns a mark of damage as an error.
func (c Checkpoint) mark() error {
	cause, marked, err := directory.Damage(c.FS, c.Dir)
	if marked {
		return markError(cause)
	}
	return err
}

type markError string

func (e markError) Error() string { return "marked: " + string(e) }
func (markError) Unwrap() error   { return errs.ErrCorrupt }
