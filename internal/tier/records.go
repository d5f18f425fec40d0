package tier

import (
	"errors"
)

// Records are a store's small named files, such as a request to halt. All methods
// are local, and safe for concurrent use.
type Records interface {
	// Has reports whether a record is known to exist.
	Has(name string) bool
	// Get returns a record, or fs.ErrNotExist.
	Get(name string) ([]byte, error)
	// Put durably creates or replaces a record. A crash may leave a mix of the old
	// contents and the new.
	Put(name string, data []byte) error
	// Delete removes a record, if it exists.
	Delete(name string) error
}

// HaltRecord asks the job that writes a store, or else the next one, to save and
// stop. The job deletes the record once it has done so.
const HaltRecord = "ckpt.halt"

// RequestHalt creates the HaltRecord, unless it exists.
func RequestHalt(r Records) error {
	if HaltRequested(r) {
		return nil
	}
	return r.Put(HaltRecord, nil)
}

// CancelHalt deletes the HaltRecord.
func CancelHalt(r Records) error { return r.Delete(HaltRecord) }

// HaltRequested reports whether the HaltRecord exists.
func HaltRequested(r Records) bool { return r.Has(HaltRecord) }

// LoadsRecord names the crash guard's count for a checkpoint. It has one byte for each
// time that a program loaded the checkpoint and then crashed.
func LoadsRecord(sequence int) string { return Name(sequence) + ".loads" }

// SuspectRecord names the record with which the crash guard sets a checkpoint aside.
func SuspectRecord(sequence int) string { return Name(sequence) + ".suspect" }

// ErrSuspect is what to give [Expired] for a checkpoint that has a SuspectRecord, so
// that it neither counts as kept nor expires.
var ErrSuspect = errors.New("the crash guard has set the checkpoint aside")
