package directory

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"path/filepath"
	"sync"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// The history is JSON, one event to a line. A full file replaces the old one.
const (
	HistoryPattern = "history*.jsonl" // matches both files
	historyName    = "history.jsonl"
	oldHistoryName = "history.old.jsonl"
	historyLimit   = 512 << 10
	maxErrorText   = 2000
)

// A History appends events to a store's history. It is never synced: it only
// informs. Its methods are safe for concurrent use.
type History struct {
	FS    vfs.FS
	Store string

	mu   sync.Mutex
	file vfs.File
	size int64
}

// Append adds an event.
func (h *History) Append(r format.Event) error {
	r.Error = r.Error[:min(len(r.Error), maxErrorText)]
	line, err := json.Marshal(r)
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
	return errors.Join(h.close(), h.FS.Rename(filepath.Join(h.Store, historyName), filepath.Join(h.Store, oldHistoryName)))
}

func (h *History) open() error {
	path := filepath.Join(h.Store, historyName)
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

// ReadHistory returns a store's events, oldest first. It passes over lines
// that a crash has torn.
func ReadHistory(fsys vfs.FS, store string) (events []format.Event, _ error) {
	for _, name := range []string{oldHistoryName, historyName} {
		data, err := vfs.ReadFile(fsys, filepath.Join(store, name), 2*historyLimit)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for line := range bytes.Lines(data) {
			var r format.Event
			if json.Unmarshal(line, &r) == nil && r.Op != "" {
				events = append(events, r)
			}
		}
	}
	return events, nil
}

// OwnsFile reports whether a name in a store is that of a request to halt or a history.
func OwnsFile(name string) bool {
	return name == tier.HaltRecord || name == historyName || name == oldHistoryName
}
