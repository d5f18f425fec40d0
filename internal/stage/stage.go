// Package stage is the contract between the engine, the layouts and aggregation.
//
// The engine describes a checkpoint as an [Attempt] and gives it to a [Group]. A
// [Layout] decides where each chunk goes, and the group moves the data:
// each rank fills a [Stream], and the group's leader drains those into an [Output].
// Package aggregate implements the group.
package stage

import (
	"github.com/ckpt-go/ckpt/internal/team"
)

// A Group is the ranks that one leader writes for, as one of them sees it. It
// serves one attempt at a time. Its methods are local unless they say otherwise.
type Group interface {
	// All returns the ranks of all groups.
	All() team.Team
	// Members returns the ranks of this group. The leader is their rank 0.
	Members() team.Team
	// Leaders returns the leaders of all groups, or nil if the caller is not one.
	// Rank 0 of All is their rank 0.
	Leaders() team.Team
	// Leads reports whether the caller is its group's leader.
	Leads() bool
	// FirstOnNode reports whether the caller is the lowest rank of its node.
	FirstOnNode() bool

	// MapRings gives each rank its ring, which a save needs. It is collective.
	MapRings() error
	// Warm grows the caller's ring ahead of a save of the given bytes, within the
	// spare memory and, if it is positive, limit. It returns how much of the ring
	// that save would use. No attempt may be in progress.
	Warm(bytes, limit int64) int
	// Stage begins an attempt in a layout, and returns once its sources may change. It
	// neither changes nor keeps a, though Transfer.Finish completes a.Manifest.
	//
	// Stage is collective. An error is the same on every rank, and leaves no work
	// running and no memory reserved. Failures that come later are the transfer's.
	Stage(a *Attempt, l Layout) (Transfer, error)

	// Link lets an attempt with Manifest.Incremental omit the chunks that the group's
	// last checkpoint, which is in dir, holds. It gives the attempt's directory hard
	// links to that checkpoint's files, so that each directory stands alone. If any
	// rank cannot, or Link is not called, the attempt is written in full. It is collective.
	Link(a *Attempt, dir string) error
	// Forget makes the next attempt a full write. All ranks must call it after an
	// incremental attempt that was not committed.
	Forget()
	// Span returns the sequence numbers of the last incremental checkpoint and of the
	// oldest whose files it holds, and the number of saves from the last full write
	// on. All are zero after Forget.
	Span() (last, oldest, saves int)

	// Close frees the group's memory and teams, but not All. It is collective.
	Close() error
}

// NewGroup divides each node's ranks into groups of at most size, or one group if size is not
// positive. It is collective. Package aggregate sets it, because what that package exports is public.
var NewGroup func(all team.Team, size int) (Group, error)

// A Layout decides where chunks go.
type Layout interface {
	// Begin is the layout's part of Group.Stage, and is collective too. It gets a copy
	// of the attempt, which it may adjust until it first uses s.
	Begin(a *Attempt, s Stager) (Transfer, error)
}

// A Planner is a Layout that must prepare for a flush from a local tier while the
// program is still in the call that saves to that tier.
type Planner interface {
	// Plan returns the layout that is to write the checkpoint of a, or an error if
	// it cannot hold that. It is local, and only rank 0's error counts.
	Plan(a *Attempt) (Layout, error)
}

// A Transfer is an attempt whose data is on its way to the disk.
type Transfer interface {
	// Written is closed once the caller's part is written, or has failed. It is local.
	Written() <-chan struct{}
	// Finish waits for the data, writes the index and makes the files durable. It
	// completes the manifest and the summary on rank 0. It is collective, but only
	// rank 0's error counts: that rank commits or not, and tells the others.
	Finish() (Summary, error)
}

// A Summary tells how an attempt was written.
type Summary struct {
	Written int64 // bytes of chunks that were not found unchanged
	Files   int   // data files created
	// Slowest is the host whose leader took the longest to write.
	Slowest string
}
