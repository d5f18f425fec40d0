package directory

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// The latest launch has a file to itself, which it keeps open and locked, and rewrites in
// place. So a heartbeat is one write, which needs no new space, and whose loss with a node
// leaves the one before. The next launch moves the record to a log that rotates as the
// history does, but far more slowly.
const (
	launchName = "launch.json"
	launchLog  = "launches"
)

// NoteLaunch implements tier.Home.
func (t *Tier) NoteLaunch(l *format.Launch) error {
	if t.lock == nil {
		return nil
	}
	if t.launch.file == nil {
		if err := t.beginLaunch(); err != nil {
			return err
		}
	}
	l.Number = t.launch.number
	line, err := json.Marshal(l)
	if err != nil {
		return err
	}
	if !t.launch.locked {
		t.launch.locked = t.launch.file.Lock() == nil // without it, readers go by the heartbeat
	}
	t.launch.size = max(t.launch.size, vfs.RoundUp(len(line)+1, vfs.PageSize))
	page := bytes.Repeat([]byte{' '}, t.launch.size)
	copy(page, append(line, '\n'))
	err = vfs.WriteFull(t.launch.file, page, 0)
	t.launch.file.StartSync(0, 0) // or a client of a network file system would keep it to itself
	return err
}

// A launchFile is the record of this job's launch.
type launchFile struct {
	file         vfs.File
	number, size int
	locked       bool
}

// beginLaunch moves the record of the launch before to the log. This launch gets a new
// file, which neither that launch nor a lock that has outlived it can reach.
func (t *Tier) beginLaunch() error {
	launches, logged, err := t.launches()
	if err != nil {
		return err
	}
	t.launch.number = 1
	if len(launches) > 0 {
		t.launch.number += launches[len(launches)-1].Number
	}
	if len(launches) > logged {
		log := History{FS: t.FS, Store: t.Dir, name: launchLog}
		if err := errors.Join(log.append(launches[logged]), log.Close()); err != nil {
			return err
		}
	}
	path := filepath.Join(t.Dir, launchName)
	if err := t.FS.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	file, err := t.FS.Open(path, vfs.Create)
	if err == nil {
		t.launch.file = file
	}
	return err
}

// Launches returns the launches that a store remembers, oldest first.
func (s Store) Launches() ([]format.Launch, error) {
	launches, _, err := s.launches()
	return launches, err
}

// launches also returns how many of them are in the log.
func (s Store) launches() (all []format.Launch, logged int, _ error) {
	latest, err := s.latestLaunch() // first, since it may move to the log meanwhile
	if err != nil {
		return nil, 0, err
	}
	all, err = readLog(s.FS, s.Dir, launchLog, func(l format.Launch) bool { return l.Number > 0 })
	all = slices.CompactFunc(all, func(a, b format.Launch) bool { return a.Number == b.Number })
	logged = len(all)
	if err != nil || latest.Number <= 0 || logged > 0 && all[logged-1].Number >= latest.Number {
		return all, logged, err
	}
	if !latest.Closed {
		// A save does not write the record, because it is in the history at once.
		events, _ := ReadHistory(s.FS, s.Dir) // without them, the heartbeat has to do
		beat := latest.Seen
		for _, e := range events {
			if e.Launch == latest.Number && e.Op == format.OpSave && !e.Time.Before(beat) {
				latest.Note(e)
			}
		}
	}
	return append(all, latest), logged, nil
}

// latestLaunch returns the zero Launch if its file is missing or torn.
func (s Store) latestLaunch() (format.Launch, error) {
	for range 3 { // a read may meet a write
		data, err := s.Get(launchName)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, vfs.ErrTooLarge) {
			break
		}
		var l format.Launch
		if err != nil || json.Unmarshal(data, &l) == nil {
			return l, err
		}
	}
	return format.Launch{}, nil
}

// LaunchLocked reports whether the latest launch holds the lock on its record, as far as this
// host can see. It fails where there are no locks. It leaves the writer's lock alone, since
// to try that one could turn a job away.
func (s Store) LaunchLocked() (bool, error) {
	path := filepath.Join(s.Dir, launchName)
	f, err := s.FS.Open(path, vfs.Write) // NFS locks only such a file
	if err != nil {
		f, err = s.FS.Open(path, vfs.Read)
	}
	if err != nil {
		return false, err
	}
	err = errors.Join(f.Lock(), f.Close())
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return true, nil
	}
	return false, err
}
