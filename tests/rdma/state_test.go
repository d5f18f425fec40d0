package rdma

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/layout"
	"github.com/ckpt-go/ckpt/mpi"
)

// A state has a variable of each kind. It is saved on one partition and restored
// on another, so that most of it travels.
type state struct {
	rank, ranks, step int

	field  *testkit.Field
	ids    []int64
	keyed  []float64
	rows   []int64
	blocks map[int64][]int64
	notes  []float64
}

// newState returns a rank's part of a state of about edge² elements in each variable.
func newState(comm *mpi.Comm, edge, step int, restored bool) *state {
	s := &state{rank: comm.Rank(), ranks: comm.Size(), step: step, blocks: map[int64][]int64{}}
	shape, axis := []int{edge, edge}, 0
	if restored {
		axis = 1
	}
	box, slab := layout.Whole(shape), layout.Split([]int{edge}, s.ranks, s.rank)
	box.Offset[axis], box.Size[axis] = slab.Offset[0], slab.Size[0]
	s.field = testkit.NewField("field", shape, box).At(step)
	for n := range edge * edge {
		if restored && n%s.ranks == s.rank || !restored && n*s.ranks/(edge*edge) == s.rank {
			s.ids, s.keyed = append(s.ids, int64(7*n)), append(s.keyed, testkit.Cell(n, step))
			s.rows = append(s.rows, int64(n))
		}
	}
	s.blocks[int64((s.rank+axis)%s.ranks)] = slices.Repeat([]int64{int64((s.rank+axis)%s.ranks + step)}, edge*edge/8)
	s.notes = slices.Repeat([]float64{float64(step)}, 8*edge)
	return s
}

func (s *state) vars() []ckpt.Var {
	return []ckpt.Var{
		s.field.Var(), ckpt.Keyed("keyed", s.ids, s.keyed), ckpt.Blocks("blocks", s.blocks), ckpt.Value("notes", &s.notes),
		ckpt.RowsBy("rows", &s.rows, func(row *int64) int { return int(*row) % s.ranks }),
	}
}

func (s *state) fileOf(rank int) []byte {
	return bytes.Repeat([]byte{byte(rank), byte(s.step), 1}, 10*len(s.notes))
}

func (s *state) saveWithFiles(store *ckpt.Store) error {
	return store.SaveFiles(s.step, func(files *ckpt.Files) error {
		path, err := files.Path("file")
		if err != nil {
			return err
		}
		return os.WriteFile(path, s.fileOf(s.rank), 0o600)
	}, s.vars()...)
}

var errWrong = errors.New("wrong values")

// restore returns errWrong unless the store gives back exactly the state of the given step.
func restore(store *ckpt.Store, comm *mpi.Comm, edge, step int, withFiles bool) error {
	restored, err := restoreNewest(store, comm, edge, withFiles)
	if err == nil && restored != step {
		return fmt.Errorf("%w: got step %d, want %d", errWrong, restored, step)
	}
	return err
}

// restoreNewest restores the newest checkpoint and returns its step. The error is
// errWrong if the values are not those of that step.
func restoreNewest(store *ckpt.Store, comm *mpi.Comm, edge int, withFiles bool) (int, error) {
	got := newState(comm, edge, -1, true)
	got.rows = nil
	neighbour := (got.rank + 1) % got.ranks
	var file []byte
	step, err := store.RestoreFunc(func(c *ckpt.Checkpoint) error {
		if err := c.Read(got.vars()...); err != nil || !withFiles {
			return err
		}
		files, err := c.Files(neighbour)
		if err != nil {
			return err
		}
		path, err := files.Path("file")
		if err == nil {
			file, err = os.ReadFile(path)
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	want, key := newState(comm, edge, step, true), int64(neighbour)
	for name, right := range map[string]bool{
		"field": got.field.Check(step) == nil,
		"keyed": slices.Equal(got.keyed, want.keyed), "rows": slices.Equal(got.rows, want.rows),
		"blocks": slices.Equal(got.blocks[key], want.blocks[key]), "notes": slices.Equal(got.notes, want.notes),
		"file": !withFiles || bytes.Equal(file, want.fileOf(neighbour)),
	} {
		if !right {
			return step, fmt.Errorf("%w: %s of step %d", errWrong, name, step)
		}
	}
	return step, nil
}
