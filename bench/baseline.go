package bench

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"

	"github.com/ckpt-go/ckpt/bench/internal/host"
	"github.com/ckpt-go/ckpt/bench/internal/plainio"
	"github.com/ckpt-go/ckpt/layout"
	"github.com/ckpt-go/ckpt/mpi"
)

// foreground is embedded by contenders that have nothing to wait for or close.
type foreground struct{}

func (foreground) wait() error  { return nil }
func (foreground) close() error { return nil }

// memoryCopy is the contender that only copies the state into a reused buffer. No background save
// can stall the program for less time than that.
type memoryCopy struct {
	foreground
	src, buffer []byte
}

func openCopy(s environment) (contender, error) {
	src := s.state.memory()
	return &memoryCopy{src: src, buffer: make([]byte, len(src))}, nil
}

func (m *memoryCopy) save(int) error {
	copy(m.buffer, m.src)
	return nil
}

func (*memoryCopy) cleanUp(int) (map[measure]float64, error) { return nil, nil }

func (m *memoryCopy) restore(_ *mpi.Comm, dst state, _ int) error {
	copy(dst.memory(), m.buffer)
	return nil
}

// posix is the contender that writes one file per process, with all variables in one call.
type posix struct {
	foreground
	environment
}

func openPosix(s environment) (contender, error) { return posix{environment: s}, nil }

func (p posix) path(step int) string {
	return filepath.Join(p.dir, fmt.Sprintf("%d.%d", step, p.world.Rank()))
}

func (p posix) save(step int) error {
	f, err := os.Create(p.path(step))
	if err == nil {
		_, err = f.Write(p.state.memory())
		err = errors.Join(err, f.Sync(), f.Close())
	}
	return errors.Join(err, p.syncDir())
}

func (p posix) cleanUp(step int) (map[measure]float64, error) {
	return nil, os.RemoveAll(p.path(step - 1))
}

func (p posix) restore(_ *mpi.Comm, dst state, step int) error {
	f, err := os.Open(p.path(step))
	if err != nil {
		return err
	}
	_, err = io.ReadFull(f, dst.memory())
	return errors.Join(err, f.Close())
}

// syncDir makes the names of all ranks' new files durable. It is collective.
func (s environment) syncDir() error {
	if err := s.world.Barrier(); err != nil || s.world.Rank() > 0 {
		return err
	}
	return host.Sync(s.dir)
}

// A transfer moves a field's blocks to or from one file, collectively.
type transfer func(comm *mpi.Comm, path string, shape []int, box layout.Box, data []float64, vars int) error

// collective is a contender that writes a field to one shared file through MPI-IO or parallel
// HDF5.
type collective struct {
	foreground
	environment
	write, read transfer
}

func openMPIIO(s environment) (contender, error) {
	return openCollective(s, plainio.Write, plainio.Read)
}

func openCollective(s environment, write, read transfer) (contender, error) {
	if n := 8 * s.state.(*field).box.Len(); n > math.MaxInt32 {
		return nil, badConfig("one collective call moves less than 2 GiB, not %d bytes: use more variables", n)
	}
	return collective{environment: s, write: write, read: read}, nil
}

func (c collective) path(step int) string { return filepath.Join(c.dir, fmt.Sprint("step", step)) }

func (c collective) move(by transfer, s state, step int) error {
	f := s.(*field)
	return by(c.world, c.path(step), f.shape, f.box, f.data, f.count)
}

func (c collective) save(step int) error {
	return errors.Join(c.move(c.write, c.state, step), c.syncDir())
}

func (c collective) cleanUp(step int) (map[measure]float64, error) {
	if c.world.Rank() > 0 {
		return nil, nil
	}
	return nil, os.RemoveAll(c.path(step - 1))
}

func (c collective) restore(_ *mpi.Comm, dst state, step int) error { return c.move(c.read, dst, step) }
