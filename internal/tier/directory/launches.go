package directory

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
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
	LaunchName = "launch.json" // which rank 0 holds open
	launchLog  = "launches"
)

// A Journal writes the history and the record of a launch. The nil Journal, which is that of a
// read-only store, writes nothing.
type Journal struct {
	store   Store
	history History
	launch  launchFile
}

// NewJournal returns the journal of a job that writes a store.
func NewJournal(s Store) *Journal {
	return &Journal{store: s, history: History{FS: s.FS, Store: s.Dir}}
}

// Log implements tier.Home.
func (j *Journal) Log(e format.Event) error {
	if j == nil {
		return nil
	}
	return j.history.Append(e)
}

// Close closes the files. They only inform, so it ignores a failure.
func (j *Journal) Close() {
	if j == nil {
		return
	}
	_ = j.history.Close()
	if j.launch.file != nil {
		_ = j.launch.file.Close()
	}
}

// NoteLaunch implements tier.Home.
func (j *Journal) NoteLaunch(l *format.Launch) error {
	if j == nil {
		return nil
	}
	if j.launch.file == nil {
		if err := j.beginLaunch(); err != nil {
			return err
		}
	}
	l.Number = j.launch.number
	line, err := json.Marshal(l)
	if err != nil {
		return err
	}
	if !j.launch.locked {
		j.launch.locked = j.launch.file.Lock() == nil // without it, readers go by the heartbeat
	}
	j.launch.size = max(j.launch.size, vfs.RoundUp(len(line)+1, vfs.PageSize))
	page := bytes.Repeat([]byte{' '}, j.launch.size)
	copy(page, append(line, '\n'))
	err = vfs.WriteFull(j.launch.file, page, 0)
	j.launch.file.StartSync(0, 0) // or a client of a network file system would keep it to itself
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
func (j *Journal) beginLaunch() error {
	launches, logged, err := j.store.launches()
	if err != nil {
		return err
	}
	j.launch.number = 1
	if len(launches) > 0 {
		j.launch.number += launches[len(launches)-1].Number
	}
	if len(launches) > logged {
		log := History{FS: j.store.FS, Store: j.store.Dir, name: launchLog}
		if err := errors.Join(log.append(launches[logged]), log.Close()); err != nil {
			return err
		}
	}
	path := vfs.Join(j.store.Dir, LaunchName)
	if err := j.store.FS.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	file, err := j.store.FS.Open(path, vfs.Create)
	if err == nil {
		j.launch.file = file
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
		data, err := s.Get(LaunchName)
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
	path := vfs.Join(s.Dir, LaunchName)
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
