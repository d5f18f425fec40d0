package faultfs

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/ckpt-go/ckpt/internal/vfs"
)

// Note is the kind of the records that [Journal.Note] adds.
const Note Kind = "note"

// A Record is an operation that succeeded. Its paths start with a volume's name.
// The Data of a Sync is the whole file, which shows what was written past the seam.
type Record struct {
	Op
	Writer int      // the process
	Handle int      // the open file, among the writer's
	Names  []string // what the directory of a SyncDir held
	Caller string   // the function that asked for a Sync or SyncDir
}

func (r Record) String() string {
	return strings.TrimSpace(fmt.Sprintf("rank %d: %s %s %s", r.Writer, r.Kind, r.Path, r.To))
}

// A Journal records what one process changes. The processes of a job append to
// one file, and hold its lock during each operation, so its order is the true one.
// Syncs are recorded and not carried out.
type Journal struct {
	mu      sync.Mutex
	file    *os.File
	writer  int
	volumes map[string]string
	handles map[vfs.File]int
	opened  int
}

// OpenJournal opens or creates a journal. It records what happens under the
// directories that are the keys of volumes, and names them by the values. So
// nodes can have disks of their own at the same path.
func OpenJournal(name string, writer int, volumes map[string]string) (*Journal, error) {
	f, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	return &Journal{file: f, writer: writer, volumes: volumes, handles: map[vfs.File]int{}}, err
}

// Close closes the journal.
func (j *Journal) Close() error { return j.file.Close() }

// Take returns the records of all processes, and empties the journal.
func (j *Journal) Take() (records []Record, err error) {
	err = j.locked(func() error {
		data, err := os.ReadFile(j.file.Name())
		for err == nil && len(data) > 0 {
			var h header
			line, rest, _ := bytes.Cut(data, []byte("\n"))
			err = json.Unmarshal(line, &h)
			h.Data, data = rest[:h.Length:h.Length], rest[h.Length:]
			records = append(records, h.Record)
		}
		return errors.Join(err, j.file.Truncate(0))
	})
	return records, err
}

// Note adds a record with the caller's data, such as that a save has returned.
func (j *Journal) Note(data []byte) error {
	return j.locked(func() error { return j.append(Record{Op: Op{Kind: Note, Data: data}}) })
}

// Hold runs body while no process changes anything through the journal.
func (j *Journal) Hold(body func() error) error { return j.locked(body) }

// Hook is a [Hook] for the real file system.
func (j *Journal) Hook(op *Op, run func() error) error {
	name, inside := j.locate(op.Path)
	if !inside || slices.Contains([]Kind{Read, ReadDir, Stat, Free, Lock}, op.Kind) {
		return run()
	}
	return j.locked(func() (err error) {
		var r Record
		switch op.Kind {
		case Close:
			delete(j.handles, op.file)
			return run()
		case Sync:
			r.Caller = caller()
			op.Data, err = contents(op.file)
		case SyncDir:
			r.Caller = caller()
			r.Names, err = vfs.OS{}.ReadDir(op.Path)
		default:
			err = run()
		}
		if err != nil {
			return err
		}
		if op.Kind == Open || op.Kind == Create {
			j.opened++
			j.handles[op.file] = j.opened
		}
		r.Op, r.Handle = *op, j.handles[op.file]
		r.Path = name
		r.To, _ = j.locate(op.To)
		return j.append(r)
	})
}

func (j *Journal) locate(name string) (_ string, inside bool) {
	for dir, volume := range j.volumes {
		if rest, ok := strings.CutPrefix(name+"/", dir+"/"); ok {
			return path.Join(volume, rest), true
		}
	}
	return "", false
}

func (j *Journal) locked(body func() error) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	fd := int(j.file.Fd())
	if err := unix.Flock(fd, unix.LOCK_EX); err != nil {
		return err
	}
	defer func() { _ = unix.Flock(fd, unix.LOCK_UN) }() // cannot fail on a locked file
	return body()
}

// A header is a line of the journal. The record's data follows it as it is.
type header struct {
	Record
	Length int
}

func (j *Journal) append(r Record) error {
	h := header{r, len(r.Data)}
	h.Writer, h.Data = j.writer, nil
	line, err := json.Marshal(h)
	if err == nil {
		_, err = j.file.Write(slices.Concat(line, []byte("\n"), r.Data))
	}
	return err
}

func contents(f vfs.File) (data []byte, _ error) {
	for buffer := make([]byte, 32<<10); ; {
		n, err := f.Pread(buffer, int64(len(data)))
		if n == 0 {
			return data, err
		}
		data = append(data, buffer[:n]...)
	}
}

// caller returns the nearest function on the stack that lies above the seam,
// and is no mere helper for syncing.
func caller() string {
	var pcs [32]uintptr
	for frames := runtime.CallersFrames(pcs[:runtime.Callers(1, pcs[:])]); ; {
		frame, more := frames.Next()
		name := path.Base(frame.Function)
		if !more || !strings.HasPrefix(name, "faultfs.") && !strings.HasPrefix(name, "vfs.") && !strings.HasSuffix(name, ".syncNames") {
			return name
		}
	}
}
