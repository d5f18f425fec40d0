// Package tier defines a place where checkpoints can lie, as the engine sees it.
//
// Each kind of tier is a package below this one: directory for a file system that all
// nodes see, bucket for an object store, and nodelocal for the nodes' own storage. Package
// setup builds a store's list of tiers, and package tiertest has the tests that every kind must pass.
package tier

import (
	"fmt"

	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/stage"
)

// A Tier holds checkpoints, each under its sequence number. A checkpoint has the same
// number in every tier that holds a copy of it.
//
// Each rank has its own Tier value. The collective methods use a team that belongs to
// the tier, so different tiers can work at the same time. One tier takes one attempt
// at a time.
type Tier interface {
	Catalog
	// Places names the parts of the tier that can each take a checkpoint, fastest first.
	// The names are for statistics and messages. It is local.
	Places() []string
	// Begin returns an attempt to add a checkpoint to one of the places, given the bytes
	// of the calling rank. It changes nothing yet. It returns nil if the place has no
	// room. It is collective.
	Begin(place int, bytes int64) (Attempt, error)
	// Open makes a listed checkpoint readable. With verify, a tier that has redundancy first
	// checks all its data and repairs what is damaged. It is collective.
	Open(sequence int, m *format.Manifest, verify bool) (*Checkpoint, error)
	// Remove takes the expired checkpoints off the list, and starts to delete them and
	// the remains of failed attempts. The spare ones stay listed, but need not stay on
	// the tier's fastest storage. Only rank 0's lists count. A failure to delete costs
	// only space, so it is logged. It is collective.
	Remove(expired, spare []int) error
	// Idle returns a channel that is closed once the caller's deletions have ended. It is local.
	Idle() <-chan struct{}
	// Close waits for deletions and releases the tier. It is collective, but each
	// rank returns its own error.
	Close() error
}

// A Catalog says what a tier holds. Only rank 0 calls its methods. They are local,
// and safe for concurrent use.
type Catalog interface {
	// List returns the committed checkpoints, newest first, damaged ones too.
	List() ([]Entry, error)
	// Manifest reads a manifest from storage. A missing one is ErrCorrupt.
	Manifest(sequence int) (*format.Manifest, error)
	// Inspect returns what is known of a checkpoint without reading its data.
	Inspect(sequence int) (Condition, error)
	// Mark notes why a checkpoint is damaged or, given nil, that it has proved whole.
	// A read-only tier notes nothing.
	Mark(sequence int, damage error)
}

// Name returns what a store calls the checkpoint with a sequence number.
func Name(sequence int) string { return fmt.Sprintf("ckpt-%08d", sequence) }

// An Entry is a checkpoint in a tier's list.
type Entry struct {
	Sequence int
	Name     string // its path or address, for messages
}

// An Attempt is one try at adding a checkpoint to a tier. The engine calls Reserve, has
// a layout write the files, and calls Seal and Commit. After any error it calls Abort.
type Attempt interface {
	// Reserve gives a its file system and directory, and its manifest a new sequence
	// number. In a [Home], a manifest that has a number keeps it: the attempt is then
	// a copy from another tier. It is collective.
	Reserve(a *stage.Attempt) error
	// Seal follows the writing of the files, whose outcome rank 0 passes as err. It adds
	// what else the tier needs for durability. It is collective, but only rank 0's
	// error counts.
	Seal(err error) error
	// Commit lists the checkpoint, atomically and durably. Only rank 0 calls it.
	Commit() error
	// Abort undoes the attempt. After a failed Commit, it may leave the checkpoint listed if
	// that is whole. Only rank 0 calls it.
	Abort()
	// Source returns the files that the attempt has committed, given their manifest. It is local.
	Source(m *format.Manifest) *fetch.Source
}

// A Checkpoint is a checkpoint that Open has made readable.
type Checkpoint struct {
	*fetch.Source
	// Repairable says that if a read fails, Open with verify may yet repair the checkpoint.
	Repairable bool
	// Unprotected says that the tier could not give the checkpoint its redundancy back.
	Unprotected bool
}

// A Home is the tier that a store is named after, and the last of its tiers. It keeps
// out a second writer, and also holds all of the store that is not a checkpoint. Only
// rank 0 calls the methods that it adds to Tier. They are local.
type Home interface {
	Tier
	Records
	// Source returns the files of a listed checkpoint, given its manifest. Unlike Open, it does not
	// communicate, so it may come beside an attempt. Any rank may call it.
	Source(sequence int, m *format.Manifest) *fetch.Source
	// Marks returns what the records say of the checkpoints of all tiers.
	Marks() (*Marks, error)
	// Absence explains why the store has nothing to restore. It is ErrNoCheckpoint only
	// if no trace of a commit is left, and ErrCorrupt if checkpoints have been renamed
	// or removed. It is nil if a running job has committed one meanwhile.
	Absence() error
	// Log adds to the store's history, unless the store is read-only. It need not be durable.
	Log(format.Event) error
	// History returns the events of this job and earlier ones, oldest first.
	History() ([]format.Event, error)
	// NoteLaunch gives l the number of this job's launch, and replaces the record of that
	// launch by it, unless the store is read-only. It need not be durable. Calls may come
	// beside those of other methods, but only one at a time.
	NoteLaunch(l *format.Launch) error
	// Launches returns the records of the latest launches, oldest first. They are no sign
	// that the store has ever held a checkpoint.
	Launches() ([]format.Launch, error)
}

// A Ledger is where a home keeps the manifests of a tier that cannot keep its own,
// because its storage is lost with a node. Only rank 0 calls its methods. They are local.
type Ledger interface {
	Catalog
	// Identity returns a name that no other store has, not even a copy of this one.
	Identity() (string, error)
	// Reserve gives m a new sequence number and attempt. Unless it fails, Commit or Abort follows.
	Reserve(m *format.Manifest) error
	// Commit lists a checkpoint, atomically and durably. After an error, call Abort.
	Commit(m *format.Manifest) error
	Abort(sequence int)
	// Remove deletes manifests, and returns which checkpoints still need their files.
	Remove(sequences []int) (Usage, error)
}

// A Usage says which checkpoints of a ledger need their files.
type Usage struct {
	// Live are the checkpoints that are listed, or that some job may be writing.
	Live []int
	// Last is the highest sequence number in use. Files with a higher one are left over
	// from checkpoints that were deleted by hand, or belong to a newer attempt.
	Last int
}
