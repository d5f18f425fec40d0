package tier

// Records are a store's small named files, such as a request to halt. All methods
// are local, and safe for concurrent use.
type Records interface {
	// Names lists the records, and perhaps other things that the store holds.
	Names() ([]string, error)
	// Has reports whether a record is known to exist.
	Has(name string) bool
	// Get returns a record, or fs.ErrNotExist.
	Get(name string) ([]byte, error)
	// Put durably creates or replaces a record. A crash may leave a mix of the old
	// contents and the new.
	Put(name string, data []byte) error
	// Delete durably removes a record, if it exists.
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
