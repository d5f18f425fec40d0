package fetch

import (
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/plan"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A Loader reads single chunks on demand. One goroutine uses it at a time.
type Loader struct {
	Source *Source
	// Pace, if not nil, is told of each read before it is made.
	Pace func(bytes int)

	worker worker
	file   vfs.File
	number int // of file
	last   *format.Chunk
	raw    []byte
}

// Load returns a chunk's verified, decoded bytes, which are valid until the next call.
func (l *Loader) Load(c *format.Chunk) (_ []byte, err error) {
	if c == l.last {
		return l.raw, nil
	}
	if l.last = nil; l.file == nil || l.number != c.File {
		if err := l.Close(); err != nil {
			return nil, err
		}
		f, err := l.Source.FS.Open(l.Source.Path(c.File), vfs.Direct)
		if err != nil {
			return nil, l.Source.classify(err)
		}
		l.file, l.number = f, c.File
	}
	if l.Pace != nil {
		l.Pace(c.Length)
	}
	b := batch{file: l.file, tasks: []plan.Task{{Chunk: *c}}, start: pageOf(c.Offset), end: c.End()}
	err = l.worker.read(l.Source, b, func(_ *plan.Task, raw []byte) { l.last, l.raw = c, raw })
	return l.raw, err
}

// Close closes the file that the loader has open, if any.
func (l *Loader) Close() (err error) {
	if l.file != nil {
		err = l.file.Close()
	}
	l.file = nil
	return err
}
