package ckpt

import (
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/internal/vars/govar"
	"github.com/ckpt-go/ckpt/layout"
)

// A Var names a part of the program's state and points to its memory. The same
// Var serves saving and restoring. Build it afresh for each call, so that a
// swapped buffer or an append leaves no stale pointer. Variables match by name.
//
// Building a Var is local and never fails: the call that takes it reports what
// is wrong, on every rank.
type Var struct{ v vars.Var }

// unwrap returns the same memory as the engine's type, so that no call copies its variables.
func unwrap(list []Var) []vars.Var {
	return unsafe.Slice((*vars.Var)(unsafe.Pointer(unsafe.SliceData(list))), len(list))
}

// Array is one box of a global row-major array of the given shape, held
// row-major in data. T is any type without pointers.
//
// A rank repeats the name for more boxes, and may leave it out if it has none.
// The boxes of all ranks must cover the array exactly once when it is saved. A
// restore takes any boxes, and they may overlap.
func Array[T any](name string, data []T, shape []int, box layout.Box) Var {
	return Var{govar.Array(name, data, shape, box)}
}

// Rows is a list whose length varies by rank and step, such as particles. T is
// any type without pointers.
//
// On the same number of ranks, a restore gives each rank its own rows back, in
// order. On another it deals all rows out evenly, in order. It reuses the
// slice's memory if that is large enough.
func Rows[T any](name string, rows *[]T) Var { return Var{govar.Rows(name, rows)} }

// RowsBy is like [Rows], but a restore sends each row to the rank that owner
// returns for it. A rank gets its rows in the order of the ranks that saved
// them, and each one's in their order.
//
// Every rank passes the variable, with the same function. It is called on the
// caller's goroutine, twice for each row, and must depend on the row alone.
func RowsBy[T any](name string, rows *[]T, owner func(row *T) int) Var {
	return Var{govar.RowsBy(name, rows, *(*govar.Owner)(unsafe.Pointer(&owner)))}
}

// Keyed is one value for each global id: data[i] belongs to ids[i]. T is any type
// without pointers. Ids may be unsorted, sparse or negative.
//
// Each id is saved by one rank, once. A restore fills data with the values of the
// ids passed, which any number of ranks may ask for, as ghosts. An id that is
// saved twice, or asked for but absent, is [ErrMismatch].
func Keyed[T any](name string, ids []int64, data []T) Var { return Var{govar.Keyed(name, ids, data)} }

// Blocks is slices of any length by key, such as the patches of an adaptive
// mesh. T is any type without pointers.
//
// Each key is saved by one rank. A restore fills the keys that are in the map,
// which [Checkpoint.Keys] helps to choose, and several ranks may ask for the same
// one. It reads into a slice that has the saved length, and replaces any other.
func Blocks[T any](name string, blocks map[int64][]T) Var { return Var{govar.Blocks(name, blocks)} }

// Value is a Go value that is the same on every rank, and is stored once. Ranks
// that differ are an error. It comes back bit for bit, on every rank, and a type
// that could not is refused: see docs/types.md.
func Value[T any](name string, v *T) Var { return Var{govar.Value(name, v)} }

// Local is a Go value of each rank, such as a random generator, stored like a
// [Value]. Restoring it on another number of ranks is [ErrMismatch], unless each
// rank says which old rank it comes [Var.From].
func Local[T any](name string, v *T) Var { return Var{govar.Local(name, v)} }

// Struct returns a variable for each field of *state, exported or not. A field
// without a tag is a [Value] under its own name, and only `ckpt:"-"` leaves one
// out. A tag gives a name, a kind, the fields that the kind needs, and modifiers:
//
//	type state struct {
//		Time  float64
//		RNG   rand.PCG     `ckpt:"rng,local"`
//		U     []float64    `ckpt:"u,array,shape=Shape,box=Box"`
//		X     [][3]float64 `ckpt:"x,rows,owner=Owner"`
//		Q     []float32    `ckpt:"q,rows,follow=X,optional"`
//		Shape []int                  `ckpt:"-"`
//		Box   layout.Box             `ckpt:"-"`
//		Owner func(*[3]float64) int `ckpt:"-"`
//	}
//
// docs/variables.md lists all options. Like any [Var], these are built afresh for
// each call, which also reports a field that cannot be saved.
func Struct[T any](state *T) []Var {
	var list []Var
	for _, v := range govar.Struct(state) {
		list = append(list, Var{v})
	}
	return list
}

// Halo says that the data of an [Array] has, along each axis, low cells before
// the box and high cells after it. They are neither saved nor restored. Nil
// stands for zeros.
func (v Var) Halo(low, high []int) Var { return Var{v.v.Halo(low, high)} }

// Sparse lets the boxes of an [Array] leave holes. A restore leaves the cells
// that were not saved as they are.
func (v Var) Sparse() Var { return Var{v.v.Sparse()} }

// Follow makes [Rows] a further column of the Rows or [RowsBy] named lead, which
// every rank passes in the same call. Each of its rows goes where the lead's
// row goes, and unequal lengths are refused. If it is Optional and missing, a
// restore gives it a zero for each row.
func (v Var) Follow(lead string) Var { return Var{v.v.Follow(lead)} }

// From makes a restore of a [Local] read what the given rank of the old job
// saved. A rank may repeat the name to read several.
func (v Var) From(oldRank int) Var { return Var{v.v.From(oldRank)} }

// Optional lets the variable be missing from the checkpoint. A restore then
// leaves it as it is.
func (v Var) Optional() Var { return Var{v.v.Optional()} }

// Partial lets a restore leave out stored cells, ids or keys that no rank asks
// for. Without it that is [ErrMismatch], since state would be lost.
func (v Var) Partial() Var { return Var{v.v.Partial()} }

// Float32 stores float64 and complex128 numbers at single precision, which loses
// digits. The checkpoint records it, and a value that would overflow fails the
// save. It does not apply to [Value] and [Local].
func (v Var) Float32() Var { return Var{v.v.Float32()} }
