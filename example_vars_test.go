package ckpt_test

import (
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/layout"
)

// A restore may divide an array differently from the save. In an MPI job each
// rank would pass one box; here one process passes both.
func ExampleArray() {
	store, cleanup := openTemp(ckpt.Options{})
	defer cleanup()

	shape := []int{2, 4}
	top := layout.Box{Offset: []int{0, 0}, Size: []int{1, 4}}
	bottom := layout.Box{Offset: []int{1, 0}, Size: []int{1, 4}}
	check(store.Save(1,
		ckpt.Array("u", []float64{1, 2, 3, 4}, shape, top),
		ckpt.Array("u", []float64{5, 6, 7, 8}, shape, bottom)))

	left, right := make([]float64, 4), make([]float64, 4)
	_, err := store.Restore(
		ckpt.Array("u", left, shape, layout.Box{Offset: []int{0, 0}, Size: []int{2, 2}}),
		ckpt.Array("u", right, shape, layout.Box{Offset: []int{0, 2}, Size: []int{2, 2}}))
	check(err)
	fmt.Println(left, right)
	// Output: [1 2 5 6] [3 4 7 8]
}

// The slice holds a 2 x 2 box with one ghost cell on every side. The ghost cells
// are not saved, and a restore does not touch them.
func ExampleVar_Halo() {
	store, cleanup := openTemp(ckpt.Options{})
	defer cleanup()

	shape, one := []int{2, 2}, []int{1, 1}
	u := []float64{
		9, 9, 9, 9,
		9, 1, 2, 9,
		9, 3, 4, 9,
		9, 9, 9, 9,
	}
	state := ckpt.Array("u", u, shape, layout.Whole(shape)).Halo(one, one)
	check(store.Save(1, state))

	clear(u)
	_, err := store.Restore(state)
	check(err)
	for row := range 4 {
		fmt.Println(u[4*row : 4*row+4])
	}
	// Output:
	// [0 0 0 0]
	// [0 1 2 0]
	// [0 3 4 0]
	// [0 0 0 0]
}

// A restore sets the length of the slice, so the program need not know it.
func ExampleRows() {
	store, cleanup := openTemp(ckpt.Options{})
	defer cleanup()

	type particle struct {
		ID       int64
		Position [2]float64
	}
	particles := []particle{{7, [2]float64{0.5, 1}}, {3, [2]float64{2, 2.5}}}
	check(store.Save(1, ckpt.Rows("particles", &particles)))

	var restored []particle
	_, err := store.Restore(ckpt.Rows("particles", &restored))
	check(err)
	fmt.Println(restored)
	// Output: [{7 [0.5 1]} {3 [2 2.5]}]
}

// Each rank owns a slab of the interval from 0 to 1. A restore sends each position
// to the rank that owns it now, and Follow sends the particle's mass along.
func ExampleRowsBy() {
	store, cleanup := openTemp(ckpt.Options{})
	defer cleanup()

	ranks := 1 // world.Size() in an MPI job
	owner := func(x *float64) int { return min(int(*x*float64(ranks)), ranks-1) }
	x, mass := []float64{0.9, 0.1, 0.4}, []float32{12, 1, 16}
	state := func() []ckpt.Var {
		return []ckpt.Var{ckpt.RowsBy("x", &x, owner), ckpt.Rows("mass", &mass).Follow("x")}
	}
	check(store.Save(1, state()...))

	x, mass = nil, nil
	_, err := store.Restore(state()...)
	check(err)
	fmt.Println(x, mass)
	// Output: [0.9 0.1 0.4] [12 1 16]
}

// A restore may ask for the ids in any order, and for the same id more than once,
// as a mesh with ghost nodes does.
func ExampleKeyed() {
	store, cleanup := openTemp(ckpt.Options{})
	defer cleanup()

	check(store.Save(1, ckpt.Keyed("pressure", []int64{500, 7, 42}, []float64{5.5, 0.7, 4.2})))

	ids := []int64{7, 42, 500, 7}
	pressure := make([]float64, len(ids))
	_, err := store.Restore(ckpt.Keyed("pressure", ids, pressure))
	check(err)
	fmt.Println(pressure)
	// Output: [0.7 4.2 5.5 0.7]
}

// A restore fills the keys that are in the map. A program that does not know its
// keys in advance gets them from the checkpoint.
func ExampleBlocks() {
	store, cleanup := openTemp(ckpt.Options{})
	defer cleanup()

	patches := map[int64][]float32{10: {1, 2, 3}, 25: {4}}
	check(store.Save(1, ckpt.Blocks("patches", patches)))

	_, err := store.RestoreFunc(func(c *ckpt.Checkpoint) error {
		keys, _, err := c.Keys("patches")
		if err != nil {
			return err
		}
		patches = map[int64][]float32{}
		for _, key := range keys {
			patches[key] = nil
		}
		return c.Read(ckpt.Blocks("patches", patches))
	})
	check(err)
	fmt.Println(patches)
	// Output: map[10:[1 2 3] 25:[4]]
}

// Unlike the elements of an array, a Value may hold strings, slices and maps.
func ExampleValue() {
	store, cleanup := openTemp(ckpt.Options{})
	defer cleanup()

	type config struct {
		Scheme string
		Limits map[string]float64
	}
	saved := config{Scheme: "rk4", Limits: map[string]float64{"cfl": 0.8}}
	check(store.Save(1, ckpt.Value("config", &saved)))

	var restored config
	_, err := store.Restore(ckpt.Value("config", &restored))
	check(err)
	fmt.Printf("%+v\n", restored)
	// Output: {Scheme:rk4 Limits:map[cfl:0.8]}
}

// Save the source of a random generator, and the generator continues its sequence
// after a restore. A Local belongs to one rank; docs/tutorial.md shows generators
// whose results do not depend on the number of ranks.
func ExampleLocal() {
	store, cleanup := openTemp(ckpt.Options{})
	defer cleanup()

	source := rand.NewPCG(1, 2)
	random := rand.New(source)
	check(store.Save(1, ckpt.Local("random", source)))
	next := random.Uint64()

	_, err := store.Restore(ckpt.Local("random", source))
	check(err)
	fmt.Println("the same number again:", random.Uint64() == next)
	// Output: the same number again: true
}

// Tags choose each field's name and kind. A field without a tag is a Value.
func ExampleStruct() {
	store, cleanup := openTemp(ckpt.Options{})
	defer cleanup()

	type state struct {
		Time    float64
		U       []float64 `ckpt:"u,array,shape=Shape,box=Box"`
		Tracers []float32 `ckpt:"tracers,rows"`

		Shape []int      `ckpt:"-"`
		Box   layout.Box `ckpt:"-"`
	}
	shape := []int{3}
	saved := state{Time: 2.5, U: []float64{1, 2, 3}, Tracers: []float32{0.5}, Shape: shape, Box: layout.Whole(shape)}
	check(store.Save(1, ckpt.Struct(&saved)...))

	restored := state{U: make([]float64, 3), Shape: shape, Box: layout.Whole(shape)}
	_, err := store.Restore(ckpt.Struct(&restored)...)
	check(err)
	fmt.Println(restored.Time, restored.U, restored.Tracers)
	// Output: 2.5 [1 2 3] [0.5]
}

// A newer version of a program has a variable that older checkpoints lack.
func ExampleVar_Optional() {
	store, cleanup := openTemp(ckpt.Options{})
	defer cleanup()

	t := 2.5
	check(store.Save(1, ckpt.Value("time", &t)))

	viscosity := 0.01
	_, err := store.Restore(ckpt.Value("time", &t), ckpt.Value("viscosity", &viscosity))
	fmt.Println("refused without Optional:", errors.Is(err, ckpt.ErrMismatch))

	viscosity = 0.01 // After an error, the contents of the variables are undefined.
	_, err = store.Restore(ckpt.Value("time", &t), ckpt.Value("viscosity", &viscosity).Optional())
	check(err)
	fmt.Println("time", t, "viscosity", viscosity)
	// Output:
	// refused without Optional: true
	// time 2.5 viscosity 0.01
}
