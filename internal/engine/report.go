package engine

import (
	"slices"
	"sync"
	"time"

	"github.com/ckpt-go/ckpt/internal/format"
)

// A Report tells how one save, flush, restore or copy to the archive went.
type Report struct {
	format.Event
	Files   int   // the data files that were created
	Skipped int   // the newer checkpoints that a restore passed over
	Err     error `json:"-"`
}

const recentReports = 100

// A journal remembers what an engine has done. Background work adds to it too.
type journal struct {
	mu       sync.Mutex
	recent   []Report
	count    int    // of all reports so far
	lastSave Report // that succeeded
}

// LastSave returns the report of the last save that was committed. It is local.
func (e *Engine) LastSave() Report {
	if e == nil {
		return Report{}
	}
	e.journal.mu.Lock()
	defer e.journal.mu.Unlock()
	return e.journal.lastSave
}

// Reports returns the last 100 reports, oldest first. It is local.
func (e *Engine) Reports() []Report {
	if e == nil {
		return nil
	}
	reports, _ := e.journal.after(0)
	return reports
}

// after returns the reports that follow the first seen ones, as far as they are
// remembered, and the count of all reports.
func (j *journal) after(seen int) ([]Report, int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.recent[max(0, len(j.recent)-(j.count-seen)):]), j.count
}

func (j *journal) add(r Report) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.recent = append(j.recent[max(0, len(j.recent)+1-recentReports):], r)
	j.count++
	if r.Err == nil && r.Op == format.OpSave {
		j.lastSave = r
	}
}

// logTolerances says which variables of a restored checkpoint are not exact. It is local.
func (e *Engine) logTolerances(m *format.Manifest) {
	for i := range m.Arrays {
		if a := &m.Arrays[i]; a.Tolerance > 0 {
			e.log.Warn("ckpt: a variable was saved within a tolerance", "step", m.Step, "variable", a.Name, "tolerance", a.Tolerance)
		}
	}
}

// record completes a report, and gives it to the journal, the log and the store's history.
// It is local.
func (e *Engine) record(r Report) {
	r.Time, r.Ranks, r.Outcome = e.clock.Now().UTC(), e.team.Size(), format.OK
	r.Ratio = float64(max(r.Bytes, 1)) / float64(max(r.Stored, 1))
	if r.Err != nil {
		r.Outcome, r.Error = format.Failed, r.Err.Error()
		e.log.Error("ckpt: "+r.Op+" failed", "step", r.Step, "tier", r.Tier, "err", r.Err)
	} else {
		e.log.Info("ckpt: "+r.Op, "step", r.Step, "tier", r.Tier, "bytes", r.Bytes, "ratio", float64(int(100*r.Ratio))/100,
			"stall", r.Stall.Round(time.Microsecond), "took", r.Duration.Round(time.Microsecond), "slowest", r.Slowest)
	}
	e.journal.add(r)
	if e.team.Rank() != 0 {
		return
	}
	r.Guest = e.recorder == nil
	e.recorder.event(&r.Event)
	if err := e.config.Home.Log(r.Event); err != nil {
		e.log.Warn("ckpt: cannot add to the history", "err", err)
	}
}
