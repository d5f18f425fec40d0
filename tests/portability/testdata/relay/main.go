// Relay uses only the API of the first release, so that it builds against that and against
// the present code. In one store for each mode, it restores and checks the newest step, and
// saves two more. Rank 0 prints a line for each store.
//
//	relay ROOT LOCAL
package main

import (
	"errors"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/layout"
	"github.com/ckpt-go/ckpt/mpi"
	_ "github.com/ckpt-go/ckpt/shared/hdf5"
)

type mode struct {
	name       string
	opts       ckpt.Options
	background bool
}

func modes(local string) (all []mode) {
	add := func(name string, opts ckpt.Options) {
		for _, opts.Compress = range []ckpt.Compression{ckpt.CompressNone, ckpt.CompressZstd} {
			name := fmt.Sprint(name, "-", opts.Compress)
			all = append(all, mode{name, opts, false}, mode{name + "-async", opts, true})
		}
	}
	for _, l := range []ckpt.Layout{ckpt.LayoutNode, ckpt.LayoutShared, ckpt.LayoutHDF5} {
		add(string(l), ckpt.Options{Layout: l})
	}
	add("collective", ckpt.Options{Layout: ckpt.LayoutShared, Collective: ckpt.On})
	add("incremental", ckpt.Options{Incremental: ckpt.On})
	add("incremental-shared", ckpt.Options{Incremental: ckpt.On, Layout: ckpt.LayoutShared})
	add("flushed", ckpt.Options{LocalDir: local, Layout: ckpt.LayoutHDF5})
	for _, scheme := range []string{"none", "partner", "xor", "rs:2"} {
		add("local-"+scheme, ckpt.Options{LocalDir: local, Redundancy: scheme, FlushEvery: ckpt.Never})
	}
	return append(all, mode{name: "default"})
}

type particle struct {
	X  [3]float32
	ID int64
}

// A state is one rank's part of a variable of each kind.
type state struct {
	box          layout.Box
	Field, Fixed []float64
	Particles    []particle
	IDs          []int64
	Keyed        []complex128
	Blocks       map[int64][]int16
	Labels       map[string]int
	Random       rand.PCG
}

var shape = []int{24, 32, 32}

// stateAt returns a rank's state at a step. The field has land and both signs, for which the
// present code chooses a codec that the first release lacks.
func stateAt(step int, world *mpi.Comm) *state {
	first, end := shape[0]*world.Rank()/world.Size(), shape[0]*(world.Rank()+1)/world.Size()
	s := &state{
		box:    layout.Box{Offset: []int{first, 0, 0}, Size: []int{end - first, shape[1], shape[2]}},
		Blocks: map[int64][]int16{}, Labels: map[string]int{"step": step}, Random: *rand.NewPCG(uint64(step), 1),
	}
	for z := first; z < end; z++ {
		for i := range shape[1] * shape[2] {
			x, y := i%shape[2], i/shape[2]
			cell := float64((2*x-19)*(2*y-27)*(z+50+step)) / math.Pi
			if x+y > 44 {
				cell = -1e34
			}
			s.Field, s.Fixed = append(s.Field, cell), append(s.Fixed, float64(z*i))
		}
		s.Particles = append(s.Particles, particle{[3]float32{1, 2, float32(step)}, int64(z)})
		s.IDs, s.Keyed = append(s.IDs, int64(-z)<<40), append(s.Keyed, complex(float64(z), float64(step)))
		s.Blocks[int64(z)] = []int16{int16(z), int16(step)}
	}
	return s
}

func (s *state) vars() []ckpt.Var {
	return []ckpt.Var{
		ckpt.Array("flow/u", s.Field, shape, s.box), ckpt.Array("fixed", s.Fixed, shape, s.box),
		ckpt.Rows("particles", &s.Particles), ckpt.Keyed("keyed", s.IDs, s.Keyed),
		ckpt.Blocks("blocks", s.Blocks), ckpt.Value("labels", &s.Labels),
	}
}

func restore(store *ckpt.Store, world *mpi.Comm) (int, error) {
	got := stateAt(-1, world)
	clear(got.Fixed)
	step, err := store.Restore(append(got.vars(), ckpt.Local("random", &got.Random).From(0))...)
	if err == nil && !reflect.DeepEqual(got, stateAt(step, world)) {
		return 0, fmt.Errorf("step %d is not as it was saved", step)
	}
	return step, err
}

// carry takes one store two steps further, and says where it began.
func carry(dir string, m mode, world *mpi.Comm) (string, error) {
	store, err := ckpt.Open(dir, m.opts)
	if err != nil {
		return "", err
	}
	from, err := restore(store, world)
	if errors.Is(err, ckpt.ErrVersion) {
		return "newer", nil
	}
	if err != nil && !errors.Is(err, ckpt.ErrNoCheckpoint) {
		return "", err
	}
	save := store.Save
	if m.background {
		save = store.SaveAsync
	}
	for step := from + 1; step <= from+2; step++ {
		s := stateAt(step, world)
		if err := save(step, append(s.vars(), ckpt.Local("random", &s.Random))...); err != nil {
			return "", err
		}
	}
	if m.opts.FlushEvery == ckpt.Never {
		return fmt.Sprint(from), store.Wait() // Close would flush, and the next job is to read the local tier.
	}
	return fmt.Sprint(from), store.Close()
}

func main() {
	world, err := mpi.Init()
	if err != nil {
		log.Fatal(err)
	}
	for _, m := range modes(os.Args[2]) {
		from, err := carry(filepath.Join(os.Args[1], m.name), m, world)
		if err != nil {
			log.Print(m.name, ": ", err)
			world.Abort(1)
		}
		if world.Rank() == 0 {
			fmt.Println(m.name, from)
		}
	}
	if err := mpi.Finalize(); err != nil {
		log.Fatal(err)
	}
}
