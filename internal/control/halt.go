// Package control is what a running job and the ckpt command share: the request
// to halt, the history of a store, and the arithmetic of intervals.
package control

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/ckpt-go/ckpt/internal/vfs"
)

const haltName = "ckpt.halt"

// RequestHalt asks the job that writes a store, or the next one, to save and
// stop. The job removes the request once it has done so.
func RequestHalt(fsys vfs.FS, store string) error {
	if err := vfs.WriteFile(fsys, filepath.Join(store, haltName), nil); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// CancelHalt withdraws the request, if there is one.
func CancelHalt(fsys vfs.FS, store string) error {
	if err := fsys.Remove(filepath.Join(store, haltName)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// HaltRequested reports whether a request is there to be seen.
func HaltRequested(fsys vfs.FS, store string) bool {
	_, err := fsys.Stat(filepath.Join(store, haltName))
	return err == nil
}

// OwnsFile reports whether a name in a store is that of a request or a history.
func OwnsFile(name string) bool {
	return name == haltName || name == historyName || name == oldHistoryName
}
