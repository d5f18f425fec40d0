package ckpt

import (
	"reflect"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/quantize"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/internal/vars/govar"
	"github.com/ckpt-go/ckpt/layout"
)

// A Var names a part of the program's state and points to its memory. The same
// Var serves for saving and for restoring, and variables are matched by name.
// Choose the kind by how the data is spread over the ranks:
//
//   - [Array]: a global array, of which each rank holds boxes.
//   - [Rows] and [RowsBy]: a list, of which each rank holds some rows.
//   - [Keyed]: one value for each global id.
//   - [Blocks]: a slice of any length for each key.
//   - [Value]: a Go value that is the same on every rank.
//   - [Local]: a Go value that differs between ranks.
//   - [Graph]: all that a rank can reach from a Go value, such as a tree.
//   - [Appended]: a file that one rank appends to.
//
// [Struct] builds all but the last from the tags of a struct. The methods of a Var are
// modifiers, which return a changed copy.
//
// Build variables afresh for each call, so that none points to memory that an
// append or a swap of buffers has left behind. Building a Var is local and never
// fails: the call that takes it reports what is wrong, on every rank.
type Var struct{ v vars.Var }

// unwrap views a list as the variables inside it, without copying. That is valid
// because a Var has no other field.
func unwrap(list []Var) []vars.Var {
	return unsafe.Slice((*vars.Var)(unsafe.Pointer(unsafe.SliceData(list))), len(list))
}

// Array is the caller's box of a global array with the given shape. Data holds
// the cells of the box in row-major order. T is any type without pointers.
//
// A rank that has several boxes passes one Array for each, under the same name. A
// rank that has none may leave the name out. At a save, the boxes of all ranks must
// cover the array exactly once. A restore can use any other boxes, and they may overlap.
func Array[T any](name string, data []T, shape []int, box layout.Box) Var {
	return Var{vars.Array(name, elem.Of(reflect.TypeFor[T]()), vars.Host(elem.Bytes(data)), shape, box)}
}

// Rows is a list whose length varies by rank and step, such as particles. T is
// any type without pointers.
//
// On the same number of ranks, a restore gives each rank its own rows back, in
// order. On another number, it divides all rows evenly among the ranks, in order.
// A restore sets the slice's length, and reuses its memory if that is large enough.
func Rows[T any](name string, rows *[]T) Var { return Var{govar.Rows(name, rows)} }

// RowsBy is like [Rows], but a restore sends each row to the rank that owner
// returns for it. The rows arrive ordered by the rank that saved them, and
// then by their position on that rank.
//
// Every rank passes the variable, with the same function. A restore calls it on
// the caller's goroutine, twice for each row, so its result must depend on the row alone.
func RowsBy[T any](name string, rows *[]T, owner func(row *T) int) Var {
	return Var{govar.RowsBy(name, rows, *(*govar.Owner)(unsafe.Pointer(&owner)))}
}

// Keyed is one value for each global id: data[i] belongs to ids[i]. T is any type
// without pointers. Ids may be unsorted, sparse or negative.
//
// Each id is saved by one rank, once. A restore reads ids and fills data with
// their values. Several ranks may ask for the same id, as for ghost cells. An id
// that is saved twice, or asked for but not saved, is [ErrMismatch].
func Keyed[T any](name string, ids []int64, data []T) Var { return Var{govar.Keyed(name, ids, data)} }

// Blocks is slices of any length by key, such as the patches of an adaptive
// mesh. T is any type without pointers.
//
// Each key is saved by one rank. A restore fills the blocks whose keys are in the
// map, and several ranks may ask for the same key. [Checkpoint.Keys] lists the saved
// keys. A slice that already has the saved length is filled in place, and any other
// is replaced by a new one.
func Blocks[T any](name string, blocks map[int64][]T) Var { return Var{govar.Blocks(name, blocks)} }

// Value is a Go value that is the same on every rank, and is stored once. A save
// fails if the ranks' values differ. A restore brings the value back bit for bit,
// on every rank. A type that cannot come back exactly is refused: see docs/types.md.
func Value[T any](name string, v *T) Var { return Var{govar.Value(name, v)} }

// Local is a Go value that each rank has for itself, such as a random generator.
// It takes the same types as [Value]. Restoring it on another number of ranks is
// [ErrMismatch], unless each rank chooses an old rank with [Var.From].
func Local[T any](name string, v *T) Var { return Var{govar.Local(name, v)} }

// Graph is all that a rank can reach from root. It keeps cycles, shared and interior
// pointers, slices of one array, maps, interfaces and unexported fields, to any depth.
// Channels, funcs, files and MPI handles are refused, unless their fields are tagged
// `ckpt:"-"`. The type in an interface must be predeclared or occur among those that
// T mentions, for which a field such as `_ [0]Circle` is enough.
//
// Like a [Local], it is restored on the same number of ranks, and fields are matched by
// name. A restore sets *root and makes new objects for it, so pointers from outside the
// graph still lead to the old ones. docs/graph.md has the details.
func Graph[T any](name string, root *T) Var { return Var{govar.Graph(name, root)} }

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
// docs/variables.md lists all options. Call Struct afresh for each save or restore.
// That save or restore reports any field that cannot be stored.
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

// Sparse lets the boxes of an [Array] leave holes. A restore does not change the
// cells that were not saved.
func (v Var) Sparse() Var { return Var{v.v.Sparse()} }

// Follow makes [Rows] another column of the Rows or [RowsBy] named lead: a restore
// sends each of its rows to the rank that gets the lead's row with the same index.
// Every rank passes both in the same call, and a save refuses unequal lengths. If
// the column is Optional and missing, a restore gives it a zero for each row of the lead.
func (v Var) Follow(lead string) Var { return Var{v.v.Follow(lead)} }

// From makes a restore of a [Local] or [Graph] read what the given rank of the old job
// saved. To read the values of several old ranks, pass one Local for each.
func (v Var) From(oldRank int) Var { return Var{v.v.From(oldRank)} }

// Axes names each axis of an [Array], or the one axis of [Rows], [Keyed] or [Blocks].
//
// Axes, [Var.Grid] and [Var.Attr] describe a variable to people and to other programs.
// All ranks that save it must describe it alike. A restore ignores them, and
// [Checkpoint.Var] returns those that were saved.
func (v Var) Axes(names ...string) Var { return Var{v.v.Axes(names...)} }

// Grid says that along axis k of an [Array], cell i lies at origin[k] + i*spacing[k].
// The index is the global one.
func (v Var) Grid(origin, spacing []float64) Var { return Var{v.v.Grid(origin, spacing)} }

// Attr gives the variable an attribute, such as Attr("units", "m/s"), in place of any
// earlier one of that name. A variable has at most 64, of 16 KiB in all.
func (v Var) Attr(name, text string) Var { return Var{v.v.Attr(name, text)} }

// Optional lets the variable be missing from the checkpoint. A restore then
// does not change it.
func (v Var) Optional() Var { return Var{v.v.Optional()} }

// Partial lets a restore leave out stored cells, ids or keys that no rank asks
// for. Without it that is [ErrMismatch], since state would be lost.
func (v Var) Partial() Var { return Var{v.v.Partial()} }

// Float32 stores float64 and complex128 numbers at single precision, which loses
// digits. The checkpoint records it, and a value that would overflow fails the
// save. It does not apply to [Value], [Local] and [Graph]. On a variable of float32, it lets
// [Store.Import] round a file's float64 numbers.
func (v Var) Float32() Var { return Var{v.v.Float32()} }

// Tolerance lets a save round the floating-point numbers of an [Array], [Rows],
// [Keyed] or [Blocks], which makes them many times smaller. Each finite number
// comes back within bound of what was saved, and a complex one within that
// distance. Zeros, NaN, infinities, fill values (magnitudes of 1e20 or more) and
// all fields of other types come back bit for bit, as does a variable whose
// numbers are all equal. Saving what was restored changes nothing more.
//
// A restart from rounded state is a slightly different run. The bound must be
// positive, finite and the same on all ranks, and excludes [Var.Float32].
func (v Var) Tolerance(bound float64) Var {
	return Var{v.v.Tolerance(quantize.Tolerance{Bound: bound})}
}

// RelativeTolerance is [Var.Tolerance] with a bound of share times the variable's
// range: its largest number on any rank minus its smallest, without NaN,
// infinities and fill values. Each save finds the range anew, so each restart may
// add an error of its own.
func (v Var) RelativeTolerance(share float64) Var {
	return Var{v.v.Tolerance(quantize.Tolerance{Bound: share, Relative: true})}
}
