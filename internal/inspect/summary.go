package inspect

import (
	"cmp"
	"errors"
	"time"

	"github.com/ckpt-go/ckpt/internal/catalog"
	"github.com/ckpt-go/ckpt/internal/control"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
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
)

func healthOf(err error) Health {
	switch {
	case err == nil:
		return OK
	case errors.Is(err, errPruned):
		return Pruned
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
	// Facts is nil if the manifest could not be read.
	*Facts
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
}

// List summarizes the checkpoints, oldest first.
func (t *Target) List() []Summary {
	list := []Summary{}
	for _, c := range t.Checkpoints {
		if s := c.Summarize(); s.Health != Pruned && c.State != catalog.Pruned {
			list = append(list, s)
		}
	}
	return list
}

// Summarize judges a checkpoint by its manifest, the sizes of its files and any
// mark of damage. It reads no data.
func (c Checkpoint) Summarize() Summary {
	if c.State == catalog.Partial {
		return c.judge(Partial, nil)
	}
	src, err := c.Open()
	if err != nil {
		return c.judge(healthOf(err), err)
	}
	return c.summarize(src)
}

func (c Checkpoint) summarize(src *fetch.Source) Summary {
	err := c.Explain(cmp.Or(c.mark(), checkFiles(src)))
	s, m := c.judge(healthOf(err), err), src.Manifest
	s.Facts = &Facts{m.Sequence, m.Step, m.Time, m.Ranks, m.Layout, m.Bytes, m.Stored, 1}
	if m.Stored > 0 {
		s.Ratio = float64(m.Bytes) / float64(m.Stored)
	}
	return s
}

func (c Checkpoint) judge(health Health, cause error) Summary {
	s := Summary{Path: c.Dir, Tier: control.MainTier, Health: health}
	if cause != nil {
		s.Problem = cause.Error()
	}
	return s
}

// mark returns a mark of damage as an error.
func (c Checkpoint) mark() error {
	cause, marked, err := catalog.Damage(c.FS, c.Dir)
	if marked {
		return markError(cause)
	}
	return err
}

type markError string

func (e markError) Error() string { return "marked: " + string(e) }
func (markError) Unwrap() error   { return errs.ErrCorrupt }

func checkFiles(src *fetch.Source) error {
	for file := range src.Manifest.Files {
		if err := src.CheckFile(file); err != nil {
			return err
		}
	}
	return nil
}
