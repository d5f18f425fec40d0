package directory

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"sync"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// The history is JSON, one event to a line. A full file replaces the old one.
const (
	HistoryPattern = "history*.jsonl" // matches both files
	eventLog       = "history"
	newSuffix      = ".jsonl"
	oldSuffix      = ".old.jsonl"
	historyLimit   = 512 << 10
	maxErrorText   = 2000
)

// A History appends events to a store's history. It is never synced: it only
// informs. Its methods are safe for concurrent use.
type History struct {
	FS    vfs.FS
	Store string
	name  string // of another log that is kept in the same way

	mu   sync.Mutex
	file vfs.File
	size int64
}

// Append adds an event.
func (h *History) Append(r format.Event) error {
	r.Error = r.Error[:min(len(r.Error), maxErrorText)]
	return h.append(r)
}

func (h *History) path(suffix string) string {
	return vfs.Join(h.Store, cmp.Or(h.name, eventLog)+suffix)
}

func (h *History) append(record any) error {
	line, err := json.Marshal(record)
	if err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.file == nil {
		if err := h.open(); err != nil {
			return err
		}
	}
	if err := vfs.WriteFull(h.file, append(line, '\n'), h.size); err != nil {
		return errors.Join(err, h.close())
	}
	h.size += int64(len(line)) + 1
	if h.size < historyLimit {
		return nil
	}
	return errors.Join(h.close(), h.FS.Rename(h.path(newSuffix), h.path(oldSuffix)))
}

func (h *History) open() error {
	path := h.path(newSuffix)
	data, err := vfs.ReadFile(h.FS, path, 2*historyLimit)
	mode := vfs.Write
	if errors.Is(err, fs.ErrNotExist) {
		mode = vfs.Create
	} else if err != nil {
		return err
	}
	h.size = int64(bytes.LastIndexByte(data, '\n') + 1) // a torn last line is written over
	h.file, err = h.FS.Open(path, mode)
	return err
}

// Close closes the file.
func (h *History) Close() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.close()
}

func (h *History) close() error {
	f := h.file
	h.file = nil
	if f == nil {
		return nil
	}
	return f.Close()
}

// History implements tier.Home.
func (s Store) History() ([]format.Event, error) { return ReadHistory(s.FS, s.Dir) }

// ReadHistory returns a store's events, oldest first. It passes over lines
// that a crash has torn.
func ReadHistory(fsys vfs.FS, store string) ([]format.Event, error) {
	return readLog(fsys, store, eventLog, func(e format.Event) bool { return e.Op != "" })
}

func readLog[T any](fsys vfs.FS, store, name string, valid func(T) bool) (records []T, _ error) {
	for _, suffix := range []string{oldSuffix, newSuffix} {
		data, err := vfs.ReadFile(fsys, vfs.Join(store, name+suffix), 2*historyLimit)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for line := range bytes.Lines(data) {
			var r T
			if json.Unmarshal(line, &r) == nil && valid(r) {
				records = append(records, r)
			}
		}
	}
	return records, nil
}

// OwnsFile reports whether a name in a store is that of a request to halt, a history or a launch.
func OwnsFile(name string) bool {
	return slices.Contains([]string{
		tier.HaltRecord, eventLog + newSuffix, eventLog + oldSuffix, LaunchName, launchLog + newSuffix, launchLog + oldSuffix,
	}, name)
}
