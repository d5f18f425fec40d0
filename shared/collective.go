package shared

import (
	"cmp"

	"github.com/ckpt-go/ckpt/internal/onefile"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A collective is an output that writes through MPI-IO, in rounds of one segment
// from each leader.
type collective struct {
	*onefile.File
	a      *stage.Attempt
	handle team.File
	// packed says that leaders have no extents. The segments of each round then lie
	// side by side, and each starts on a new page.
	packed bool
}

// Drain implements stage.Output. It is collective over the leaders.
func (c *collective) Drain(segments stage.Segments) error {
	c.End = c.Extent.Offset
	audit := startAudit(c.a.FS, c.Descriptor().Name())
	err := c.rounds(segments, audit)
	audit.stop()
	if err == nil {
		err = c.call("MPI_File_sync", c.handle.Sync)
	}
	err = cmp.Or(err, c.call("MPI_File_close", c.handle.Close))
	if err := onefile.Agree(c.a, err); err != nil {
		return err
	}
	return audit.conclude()
}

// rounds writes until no leader has more, and fails on all leaders or none.
func (c *collective) rounds(segments stage.Segments, audit *audit) (err error) {
	for {
		var data []byte
		s := segments.Next()
		if s != nil {
			data = s.Data
		}
		offset, more, failure := c.place(int64(len(data)), err)
		if more {
			err = c.call("MPI_File_write_at_all", func() error { return c.handle.WriteAtAll(data, offset) })
		}
		if s != nil {
			s.Offset = offset
			audit.check(s)
		}
		if !more {
			return failure
		}
	}
}

// place opens a round. It agrees on the errors of the last one, and returns where the
// caller's n bytes go and whether any leader has more. It is collective over the leaders.
func (c *collective) place(n int64, last error) (offset int64, more bool, err error) {
	leaders := c.a.Group.Leaders()
	pages := vfs.RoundUp(n, c.a.SharedPage())
	sums := []int64{pages, 0}
	if last != nil {
		sums[1] = 1
	}
	switch err := leaders.Allreduce(sums, team.Sum); {
	case err != nil:
		return 0, false, err
	case sums[1] > 0:
		return 0, false, onefile.Agree(c.a, last)
	case sums[0] == 0:
		return 0, false, nil
	case !c.packed:
		c.End += n
		return c.End - n, true, nil
	}
	before, err := leaders.Exscan([]int64{pages})
	if err != nil {
		return 0, false, err
	}
	offset = c.End + before[0]
	c.End += sums[0]
	err = onefile.Agree(c.a, c.Descriptor().Allocate(offset, n))
	return offset, err == nil, err
}

// call makes a call of MPI-IO that the watchdog times, and explains its failure.
func (c *collective) call(name string, call func() error) error {
	defer c.a.Watchdog.Watch(name, c.Descriptor().Name())()
	return onefile.Explain(c.a.FS, c.Descriptor().Name(), call())
}
