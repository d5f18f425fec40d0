package format

import "time"

// HeartbeatPeriod is the longest that a running launch goes without rewriting its record.
const HeartbeatPeriod = 15 * time.Second

// A Launch is what a job that has opened a store for writing says of itself.
type Launch struct {
	Number    int       `json:"number"` // from 1, in the order of opening
	Began     time.Time `json:"began"`
	Seen      time.Time `json:"seen"` // when it was last known to be alive
	Deadline  time.Time `json:"deadline,omitzero"`
	Scheduler string    `json:"scheduler,omitempty"`
	Job       string    `json:"job,omitempty"`
	Ranks     int       `json:"ranks"`
	Nodes     int       `json:"nodes,omitempty"`
	Hosts     string    `json:"hosts,omitempty"` // such as n[01-16,20]; a long list ends in "..."
	Host      string    `json:"host,omitempty"`  // of rank 0
	// Settings are those that differ from their defaults.
	Settings map[string]string `json:"settings,omitempty"`

	Restored *Moment `json:"restored,omitempty"`
	// Skipped are the newest of the checkpoints that it passed over, and MoreSkipped counts the rest.
	Skipped     []Skip `json:"skipped,omitempty"`
	MoreSkipped int    `json:"more_skipped,omitempty"`

	First *Moment `json:"first,omitempty"` // its first Tick
	Saved *Moment `json:"saved,omitempty"` // the start of its last good save since it restored
	Last  *Moment `json:"last,omitempty"`  // the last step that it is known to have reached

	Stop   string `json:"stop,omitempty"`  // why Tick was to stop it: signal, deadline or halt
	Error  string `json:"error,omitempty"` // of its last call
	Closed bool   `json:"closed,omitempty"`
}

// A Moment is a step, and the time at which a launch was at it. Copies of a Launch share
// their Moments, so a Moment is never changed.
type Moment struct {
	Step int       `json:"step"`
	Time time.Time `json:"time"`
	Tier string    `json:"tier,omitempty"` // of a save or a restore
}

// A Skip is a checkpoint that a restore has passed over.
type Skip struct {
	Checkpoint string `json:"checkpoint"`
	Step       *int   `json:"step,omitempty"` // if its manifest was read
	Reason     string `json:"reason"`
}

// Note brings l up to date with one of its events. Noting a save again changes nothing.
func (l *Launch) Note(e Event) {
	if e.Time.After(l.Seen) {
		l.Seen = e.Time
	}
	switch {
	case e.Op == OpRestore && e.Outcome == OK:
		l.Restored, l.Saved, l.Last = &Moment{e.Step, e.Time, e.Tier}, nil, &Moment{Step: e.Step, Time: e.Time}
	case e.Op == OpSave:
		began := e.Time.Add(-e.Duration)
		if e.Outcome == OK {
			l.Saved = &Moment{e.Step, began, e.Tier}
		}
		if l.Last == nil || e.Step > l.Last.Step { // the program goes on beside a save in the background
			l.Last = &Moment{Step: e.Step, Time: began}
		}
	}
}
