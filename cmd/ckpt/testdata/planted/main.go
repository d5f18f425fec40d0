// Planted is the program that the tests of ckpt drill run: a wave on a string, shaken by random
// numbers. It restarts correctly, unless its arguments name bugs or habits.
//
//	planted DIR [TRAIT...]
package main

import (
	"errors"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/layout"
	"github.com/ckpt-go/ckpt/mpi"
)

const cells, steps = 120, 70

func has(trait string) bool { return slices.Contains(os.Args[2:], trait) }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

type tracer struct {
	ID int64
	X  float64
}

type wave struct {
	world      *mpi.Comm // nil without MPI
	rank, size int
	box        layout.Box
	u, old     []float64 // with a halo
	noise      []rand.PCG
	tracers    []tracer
	table      []int64 // large enough for a graph to store it as rows
	time, wind float64
	share      float64 // of each rank in the wind
	calls      int
	path       string
}

func newWave() *wave {
	w := &wave{size: 1, path: os.Args[1]}
	if has("mpi") {
		var err error
		w.world, err = mpi.Init()
		check(err)
		w.rank, w.size = w.world.Rank(), w.world.Size()
	}
	w.share = 1 / float64(w.size)
	if has("wind-by-ranks") {
		w.share = 1
	}
	w.box = layout.Split([]int{cells}, w.size, w.rank)
	n := w.box.Size[0]
	w.u, w.old, w.noise = make([]float64, n+2), make([]float64, n+2), make([]rand.PCG, n)
	var seed uint64
	if has("seed-by-clock") {
		seed = uint64(time.Now().UnixNano())
	}
	for i := range n {
		at := w.box.Offset[0] + i
		w.u[i+1] = math.Sin(float64(at) / 7)
		w.noise[i].Seed(seed, uint64(at))
	}
	for id := w.rank; id < 12; id += w.size {
		w.tracers = append(w.tracers, tracer{ID: int64(id), X: float64(id)})
	}
	w.table = make([]int64, 1000)
	w.table[0] = 1
	return w
}

func (w *wave) state(saving bool) []ckpt.Var {
	shape, one := []int{cells}, []int{1}
	vars := []ckpt.Var{ckpt.Array("u", w.u, shape, w.box).Halo(one, one), ckpt.Value("path", &w.path)}
	if has("stale-slice") { // The variables point to memory that the program has left behind.
		return []ckpt.Var{ckpt.Array("u", make([]float64, w.box.Len()), shape, w.box), ckpt.Value("time", &w.time)}
	}
	add := func(condition bool, v ckpt.Var) {
		if condition {
			vars = append(vars, v)
		}
	}
	add(!has("forget-old"), ckpt.Array("old", w.old, shape, w.box).Halo(one, one))
	add(!has("forget-noise"), ckpt.Array("noise", w.noise, []int{cells}, w.box))
	add(!has("forget-wind"), ckpt.Value("wind", &w.wind))
	add(saving || !has("unrestored-time"), ckpt.Value("time", &w.time))
	add(has("tracers"), ckpt.RowsBy("tracers", &w.tracers, func(t *tracer) int { return int(t.ID) % w.size }))
	add(has("saved-local") && saving || has("restored-local"), ckpt.Local("calls", &w.calls))
	add(has("saved-share"), ckpt.Value("share", &w.share))
	add(has("reversed-graph"), ckpt.Graph("table", &w.table))
	add(has("timer"), ckpt.Value("timer", new(time.Now().UnixNano())))
	if has("lossy") {
		vars[0] = vars[0].Tolerance(1e-9)
	}
	return vars
}

func (w *wave) exchange() {
	if w.world == nil {
		return
	}
	left, right, n := w.rank-1, w.rank+1, len(w.noise)
	if left < 0 {
		left = mpi.NoRank
	}
	if right == w.size {
		right = mpi.NoRank
	}
	check(mpi.Sendrecv(w.world, w.u[1:2], left, w.u[n+1:], right))
	check(mpi.Sendrecv(w.world, w.u[n:n+1], right, w.u[:1], left))
}

func (w *wave) advance(step int) {
	if step%2 == 0 { // So a restart from an even step gets away with forgetting it.
		w.wind = math.Cos(float64(step)) / 100 * float64(w.size) * w.share
	}
	for i := range w.noise {
		kick := rand.New(&w.noise[i]).Float64()/100 + w.wind
		w.old[i+1] = 2*w.u[i+1] - w.old[i+1] + (w.u[i]-2*w.u[i+1]+w.u[i+2])/4 + kick
	}
	w.u, w.old = w.old, w.u
	w.exchange()
	slices.SortFunc(w.tracers, func(a, b tracer) int { return int(a.ID - b.ID) })
	for i := range w.tracers {
		w.tracers[i].X += w.wind
	}
	w.time += 0.125
	time.Sleep(time.Millisecond) // It gives a blow time to land, and costs a busy machine nothing.
}

func options(w *wave) ckpt.Options {
	o := ckpt.Options{Comm: w.world, Fresh: has("never-restores")}
	if has("own-keep") {
		o.Keep, o.Interval.Steps = 1, 10
	}
	if has("own-milestone") {
		o.Keep, o.Milestone.Steps = 4, 1000
	}
	if has("own-clock") {
		o.Interval.Time = time.Hour
	}
	if has("own-tier") {
		o.LocalDir = strings.ReplaceAll(os.Args[1], "$", "") // which would name a variable
	}
	if has("own-signal") {
		o.Signals = []syscall.Signal{syscall.SIGALRM}
	}
	return o
}

// restore returns the step to go on from.
func restore(w *wave, store *ckpt.Store) int {
	if has("never-restores") {
		return 0
	}
	step, err := store.Restore(w.state(false)...)
	if errors.Is(err, ckpt.ErrNoCheckpoint) {
		w.exchange()
		return 0
	}
	check(err)
	if !has("stale-halo") {
		w.exchange()
	}
	switch {
	case has("off-by-one"):
		return step + 1
	case has("drops-step"):
		return 0
	case has("reversed-graph"):
		slices.Reverse(w.table)
	case has("crashes"):
		log.Fatal("the mesh is missing")
	case has("hangs"):
		time.Sleep(time.Hour)
	case has("last-digits"):
		w.time *= 1 + 1e-14
		w.tracers[1].X *= 1 + 1e-14
	}
	return step
}

func main() {
	w := newWave()
	store, err := ckpt.Open(os.Args[1], options(w))
	check(err)
	step := restore(w, store)
	began, last := step, steps
	switch {
	case has("further-steps"):
		last += step
	case has("endless"):
		last = math.MaxInt
	case has("long"): // enough for a signal, which takes up to 64 steps
		last = 4 * steps
	case has("two-steps"):
		last = 2
	}
	for stop := false; step < last && (!stop || has("deaf")); {
		w.advance(step)
		step++
		switch {
		case has("never-saves"):
		case has("shifts-saves"):
			if step%10 == min(began, 1) {
				err = store.Save(step, w.state(true)...)
			}
		case step == last, has("own-saves") && step%10 == 0:
			err = store.Save(step, w.state(true)...)
		case !has("own-saves"):
			stop, err = store.Tick(step, w.state(true)...)
		}
		check(err)
	}
	if has("saves-last-anyway") && step < last {
		check(store.Save(last, w.state(true)...))
	}
	check(store.Close())
	if w.world != nil {
		check(mpi.Finalize())
	}
}
