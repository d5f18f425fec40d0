package format

import "time"

// The operations of events.
const (
	OpSave    = "save"
	OpFlush   = "flush"
	OpRestore = "restore"
	OpCopy    = "copy" // by ckpt cp
	OpArchive = "archive"
)

// The outcomes of events.
const (
	OK     = "ok"
	Failed = "failed"
)

// MainTier is what events call the store's own directory. A node-local directory is
// called by its entry in CKPT_LOCAL_DIR.
const MainTier = "main"

// ArchiveTier is what events call the store that CKPT_ARCHIVE names.
const ArchiveTier = "archive"

// An Event is one save, flush or restore, as a store's history records it.
type Event struct {
	Time     time.Time     `json:"time"` // when it ended
	Op       string        `json:"op"`
	Step     int           `json:"step"`
	Tier     string        `json:"tier"`
	Ranks    int           `json:"ranks"`
	Bytes    int64         `json:"bytes"`
	Stored   int64         `json:"stored"`
	Written  int64         `json:"written"`
	Ratio    float64       `json:"ratio"` // Bytes over Stored
	Stall    time.Duration `json:"stall_ns"`
	Duration time.Duration `json:"duration_ns"` // until durable, or restored
	Slowest  string        `json:"slowest_node,omitempty"`
	Outcome  string        `json:"outcome"`
	Error    string        `json:"error,omitempty"`
	Launch   int           `json:"launch,omitempty"` // the number of the launch, if that has a record
	Guest    bool          `json:"guest,omitempty"`  // it was a command's doing, and no launch's
}

// Event returns what a manifest tells of a save, flush or restore of its checkpoint.
func (m *Manifest) Event() Event {
	e := Event{Step: m.Step, Tier: MainTier, Bytes: m.Bytes, Stored: m.Stored}
	if m.Local != nil {
		e.Tier = m.Local.Tier
	}
	return e
}
