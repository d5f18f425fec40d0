package vars_test

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/zeebo/xxh3"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/layout"
)

// A checkpoint holds each stored array whole, in memory. It stands in for the tiers
// and their files, which have tests of their own.
type checkpoint struct {
	mu       sync.Mutex
	manifest *format.Manifest
	data     []grid.View
	saved    []grid.View // a byte for each cell, which is 1 if a rank has saved it
	boxes    int         // how many sources the ranks had together
	damaged  bool        // Verify fails
}

// newView returns zeros for all of an array.
func newView(shape []int, size int) grid.View {
	box := layout.Whole(shape)
	return grid.View{Data: make([]byte, box.Len()*size), Box: box, Elem: size}
}

// mark sets the cells of box to 1, and reports whether any was 1 already.
func mark(cells grid.View, box layout.Box) (twice bool) {
	grid.Runs(cells, cells, box, func(run, _ []byte) {
		for i := range run {
			twice, run[i] = twice || run[i] == 1, 1
		}
	})
	return twice
}

// add copies in the sources of one rank.
func (c *checkpoint) add(m *format.Manifest, sources []stage.Source) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.manifest == nil {
		c.manifest = m
		for _, a := range m.Arrays {
			c.data, c.saved = append(c.data, newView(a.Shape, a.Type.Size)), append(c.saved, newView(a.Shape, 1))
		}
	}
	if !slices.EqualFunc(m.Arrays, c.manifest.Arrays, func(a, b layout.Array) bool { return a.Name == b.Name && a.String() == b.String() }) {
		return errors.New("the ranks have different arrays")
	}
	c.boxes += len(sources)
	for _, s := range sources {
		if mark(c.saved[s.Array], s.Box) {
			return errors.New("a cell is saved twice")
		}
		// Staging cuts a source into chunks, and so loads it several times.
		for chunk := range grid.Tiles(s.Box, grid.Slab(s.Box.Size, 1+s.Box.Len()/3)) {
			if err := s.CopyTo(c.data[s.Array], chunk); err != nil {
				return err
			}
		}
	}
	return nil
}

// array returns the number of a stored array.
func (c *checkpoint) array(name string, part layout.Part) int {
	return slices.IndexFunc(c.manifest.Arrays, func(a layout.Array) bool { return a.Name == name && a.Part == part })
}

// A source is one rank's view of a checkpoint. Its methods are collective, so that
// the simulated team notices a rank that leaves out a call.
type source struct {
	*checkpoint
	team team.Team
}

func (s source) Read(wants []fetch.Want, whole []bool) error {
	var err error
	for _, w := range wants {
		grid.Runs(s.saved[w.Array], s.saved[w.Array], w.Box, func(run, _ []byte) {
			if slices.Contains(run, 0) && !w.Holes {
				err = errs.Mismatch("a cell was not saved")
			}
		})
		s.fill(w)
	}
	for array, check := range whole {
		if check {
			err = errors.Join(err, s.checkWhole(array, wants))
		}
	}
	return team.Agree(s.team, err)
}

func (s source) fill(w fetch.Want) {
	if !w.Holes {
		w.Fill(s.data[w.Array], w.Box)
		return
	}
	for cell := range grid.Tiles(w.Box, grid.Slab(w.Box.Size, 1)) {
		if saved, _ := s.saved[w.Array].Contiguous(cell); saved[0] == 1 {
			w.Fill(s.data[w.Array], cell)
		}
	}
}

// checkWhole returns an error if no rank wants some saved cell of an array.
func (s source) checkWhole(array int, wants []fetch.Want) error {
	wanted := newView(s.manifest.Arrays[array].Shape, 1)
	for _, w := range wants {
		if w.Array == array {
			mark(wanted, w.Box)
		}
	}
	all, err := team.Gather(s.team, wanted.Data)
	for i := 0; s.team.Rank() == 0 && err == nil && i < len(wanted.Data); i++ {
		if s.saved[array].Data[i] == 1 && !slices.ContainsFunc(all, func(cells []byte) bool { return cells[i] == 1 }) {
			err = errs.Mismatch("no rank reads some cells")
		}
	}
	return err
}

func (s source) Verify() (err error) {
	if s.damaged {
		err = errs.Corrupt("a chunk is damaged")
	}
	return team.Agree(s.team, err)
}

// A rank is one process of a test's job.
type rank struct {
	*simteam.Rank
	ranks int
}

// on runs body on each rank of a new job, whose schedule follows from the test's name.
func on(t *testing.T, ranks int, body func(rank)) {
	t.Helper()
	config := simteam.Config{Hosts: simteam.Nodes(ranks), Seed: xxh3.HashString(t.Name())}
	simteam.Run(t, config, func(r *simteam.Rank) { body(rank{r, ranks}) })
}

// saveOn returns the checkpoint of a job whose ranks pass the given variables.
func saveOn(t *testing.T, ranks int, list func(rank) []vars.Var) *checkpoint {
	t.Helper()
	c := new(checkpoint)
	on(t, ranks, func(r rank) { r.Check(r.save(c, 1, false, list(r)...)) })
	return c
}

// save fills an empty checkpoint. It is collective.
func (r rank) save(c *checkpoint, step int, checkFinite bool, list ...vars.Var) error {
	parts, err := vars.Agree(r.World, step, list)
	if err != nil {
		return err
	}
	arrays, sources, err := parts.Place(r.World, checkFinite)
	if err != nil {
		return err
	}
	return team.Agree(r.World, c.add(&format.Manifest{Step: step, Ranks: r.ranks, Arrays: arrays}, sources))
}

// config returns what reads c, when the older checkpoints would be tried next.
func (r rank) config(c *checkpoint, older ...*checkpoint) vars.ReaderConfig {
	config := vars.ReaderConfig{Team: r.World, Manifest: c.manifest, Source: source{c, r.World}}
	for _, c := range older {
		config.Older = append(config.Older, func() (*format.Manifest, error) { return c.manifest, nil })
	}
	return config
}

func (r rank) open(c *checkpoint, older ...*checkpoint) *vars.Reader {
	return vars.NewReader(r.config(c, older...))
}

// read restores variables as a program does with one call. It is collective.
func (r rank) read(c *checkpoint, list ...vars.Var) error {
	return r.open(c).Offer(func(reader *vars.Reader) error { return reader.Read(list) })
}

// fails requires the same error on every rank, which matches target unless that is
// nil, and contains the given texts. It is collective.
func (r rank) fails(err, target error, texts ...string) {
	if err == nil || target != nil && !errors.Is(err, target) {
		r.Fatalf("got %v, want %v with %q", err, target, texts)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			r.Errorf("the error %q lacks %q", err, text)
		}
	}
	first, failure := team.Announce(r.World, 0, err.Error(), nil)
	r.Check(failure)
	if first != err.Error() {
		r.Errorf("the error is %q here, but %q on rank 0", err, first)
	}
}

func (r rank) mismatch(err error, texts ...string) { r.fails(err, errs.ErrMismatch, texts...) }

func list(all ...vars.Var) []vars.Var { return all }
