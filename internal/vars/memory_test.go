package vars_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/value"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/internal/vars/govar"
	"github.com/ckpt-go/ckpt/layout"
)

// The tests in this file describe their variables as a caller in another language
// would: by a layout.Type and bytes, without Go types.

var (
	int16Type = &layout.Type{Class: layout.Int, Size: 2}
	// narrowCell is struct { int16_t n; } in C.
	narrowCell = elem.Native{Type: &layout.Type{Class: layout.Struct, Size: 2, Fields: []layout.Field{{Name: "n", Type: int16Type}}}}
	byteCell   = elem.Native{Type: &layout.Type{Class: layout.Uint, Size: 1}}
)

// wideCell returns struct { int16_t added; int32_t n; }, whose first field is optional.
func wideCell() elem.Native {
	t := &layout.Type{Class: layout.Struct, Size: 8, Fields: []layout.Field{
		{Name: "added", Type: int16Type}, {Name: "n", Offset: 4, Type: &layout.Type{Class: layout.Int, Size: 4}},
	}}
	return elem.Native{Type: t, Optional: map[*layout.Field]bool{&t.Fields[0]: true}}
}

// cells returns the bytes of narrow or wide cells with the numbers from lo up to hi.
func cells(t elem.Native, lo, hi int) (data []byte) {
	for n := lo; n < hi; n++ {
		if t.Size == 2 {
			data = binary.LittleEndian.AppendUint16(data, uint16(n))
		} else {
			data = binary.LittleEndian.AppendUint64(data, uint64(n)<<32)
		}
	}
	return data
}

var errDevice = errors.New("the device has failed")

// A device is memory that only its methods can reach, like that of a GPU. It is a
// List too.
type device struct {
	data    []byte
	size    int // of a row
	largest int // the most bytes that were copied out at once
	// fails names the method that returns errDevice, after passes calls that do not.
	fails  string
	passes int
}

func (d *device) try(method string) error {
	if d.fails != method {
		return nil
	}
	d.passes--
	if d.passes < 0 {
		return errDevice
	}
	return nil
}

func (d *device) Size() int           { return len(d.data) }
func (d *device) Memory() vars.Memory { return d }

func (d *device) CopyOut(dst grid.View, held layout.Box) error {
	d.largest = max(d.largest, len(dst.Data))
	return cmp.Or(d.try("CopyOut"), vars.Host(d.data).CopyOut(dst, held))
}

func (d *device) CopyIn(src grid.View, held layout.Box) error {
	return cmp.Or(d.try("CopyIn"), vars.Host(d.data).CopyIn(src, held))
}

func (d *device) Resize(rows int) error {
	d.data = bytes.Repeat([]byte{0xee}, rows*d.size)
	return d.try("Resize")
}

// A blockSet is a BlockSet that cannot Remember. Its size is that of an element.
type blockSet struct {
	blocks map[int64][]byte
	size   int
	err    error
}

func (s blockSet) Blocks() (all []vars.Block) {
	for key, data := range s.blocks {
		all = append(all, vars.Block{Key: key, Data: data})
	}
	return all
}

func (s blockSet) Resize(key int64, length int) ([]byte, error) {
	s.blocks[key] = make([]byte, length*s.size)
	return s.blocks[key], s.err
}

// A plain is the Codec of one element in host memory, such as a number.
type plain struct {
	Type elem.Native
	Data []byte
}

func (p plain) check() error {
	err := p.Type.Validate()
	if err == nil && len(p.Data) != p.Type.Size {
		err = fmt.Errorf("a plain value of %d bytes is not one %v", len(p.Data), p.Type.Type)
	}
	return err
}

func (p plain) Encode() (value.Encoded, error) {
	if err := p.check(); err != nil {
		return value.Encoded{}, err
	}
	data := bytes.Clone(p.Data)
	elem.ClearPadding(p.Type.Type, data)
	return value.Encoded{Form: value.Plain, Type: p.Type.Type, Data: data}, nil
}

func (p plain) Decode(e value.Encoded) error {
	if err := p.check(); err != nil {
		return err
	}
	if e.Form != value.Plain {
		return fmt.Errorf("saved in the form %q, which does not convert to %v", e.Form, p.Type.Type)
	}
	if len(e.Data) != e.Type.Size {
		return fmt.Errorf("%w: %d bytes are not one %v", value.ErrMalformed, len(e.Data), e.Type)
	}
	convert, err := p.Type.ConverterFrom(e.Type)
	switch {
	case err != nil:
		return err
	case convert == nil:
		copy(p.Data, e.Data)
	default:
		convert.Convert(p.Data, e.Data)
	}
	return nil
}

// A foreignState has every kind of variable. Its fields can be compared.
type foreignState struct {
	array, keyed, rows, owned, column device
	blocks                            blockSet
	value, local                      []byte
}

const foreignCells = 12

// newForeignState returns a rank's even part of the state, in cells of type t.
func newForeignState(r rank, t elem.Native) *foreignState {
	lo, hi := team.Part(foreignCells, r.ranks, r.ID)
	own := func() device { return device{data: cells(t, lo, hi), size: t.Size} }
	s := &foreignState{own(), own(), own(), own(), own(), blockSet{map[int64][]byte{}, t.Size, nil}, cells(t, 7, 8), cells(t, r.ID%2, r.ID%2+1)}
	s.array.data = append(bytes.Repeat([]byte{0xaa}, t.Size), s.array.data...) // the halo
	for key := lo; key < hi; key++ {
		s.blocks.blocks[int64(key)] = cells(t, 0, key)
	}
	return s
}

// spoil changes all that a restore brings back.
func (s *foreignState) spoil() *foreignState {
	for _, data := range [][]byte{s.array.data[s.array.size:], s.keyed.data, s.value, s.local} {
		copy(data, bytes.Repeat([]byte{0x55}, len(data)))
	}
	for _, rows := range []*device{&s.rows, &s.owned, &s.column} {
		rows.data = bytes.Repeat([]byte{0x55}, rows.size)
	}
	for key := range s.blocks.blocks {
		s.blocks.blocks[key] = bytes.Repeat([]byte{0x55}, s.blocks.size)
	}
	return s
}

func (s *foreignState) contents() []any {
	return []any{s.array.data, s.keyed.data, s.rows.data, s.owned.data, s.column.data, s.blocks.blocks, s.value, s.local}
}

func (s *foreignState) equals(other *foreignState) bool {
	return fmt.Sprint(s.contents()) == fmt.Sprint(other.contents())
}

func (s *foreignState) vars(r rank, t elem.Native) []vars.Var {
	lo, hi := team.Part(foreignCells, r.ranks, r.ID)
	owner := func(row unsafe.Pointer) int {
		return int(*(*byte)(unsafe.Add(row, t.Fields[len(t.Fields)-1].Offset))) * r.ranks / foreignCells
	}
	return list(
		vars.Array("array", t, &s.array, []int{foreignCells}, grid.Span(lo, hi)).Halo([]int{1}, nil),
		vars.Keyed("keyed", t, slices.Sorted(maps.Keys(s.blocks.blocks)), &s.keyed),
		vars.Rows("rows", t, &s.rows),
		vars.Rows("owned", t, &s.owned).By(owner),
		vars.Rows("column", t, &s.column).Follow("owned"),
		vars.Blocks("blocks", t, s.blocks),
		vars.Value("value", plain{Type: t, Data: s.value}),
		vars.Local("local", plain{Type: t, Data: s.local}).From(r.ID%2),
	)
}

func saveForeignState(t *testing.T) *checkpoint {
	return saveOn(t, 3, func(r rank) []vars.Var { return newForeignState(r, narrowCell).vars(r, narrowCell) })
}

func TestEveryKindNeedsNeitherGoTypesNorHostMemory(t *testing.T) {
	c := saveForeignState(t)
	for _, cell := range []elem.Native{narrowCell, wideCell()} {
		for ranks := 1; ranks <= 4; ranks++ {
			on(t, ranks, func(r rank) {
				got, want := newForeignState(r, cell).spoil(), newForeignState(r, cell)
				r.Check(r.read(c, got.vars(r, cell)...))
				if !got.equals(want) {
					r.Fatalf("as %v on %d ranks: got %v, want %v", cell.Type, ranks, got.contents(), want.contents())
				}
			})
		}
	}
}

func TestGoReadsWhatAnotherLanguageSaved(t *testing.T) {
	type cell struct {
		N int16 `ckpt:"n"`
	}
	c := saveForeignState(t)
	on(t, 1, func(r rank) {
		var value cell
		var rows []cell
		r.Check(r.read(c, govar.Value("value", &value), govar.Rows("rows", &rows)))
		if value.N != 7 || len(rows) != foreignCells || rows[11].N != 11 {
			r.Fatalf("got %v and %v", value, rows)
		}
	})
}

func TestRejectedCheckpointLeavesNothingInADevice(t *testing.T) {
	c, older := saveForeignState(t), emptyCheckpoint(t)
	on(t, 2, func(r rank) {
		got, want := newForeignState(r, narrowCell).spoil(), newForeignState(r, narrowCell).spoil()
		r.fails(r.readAndSkip(c, older, each(got.vars(r, narrowCell), vars.Var.Optional)...), errs.ErrSkip)
		if !got.equals(want) {
			r.Fatalf("got %v, want %v", got.contents(), want.contents())
		}
	})
}

func TestDeviceKeepsHolesAndZeroesAbsentColumns(t *testing.T) {
	c := saveOn(t, 2, func(r rank) []vars.Var {
		return list(govar.Array("u", []byte{1}, []int{4}, grid.Span(2*r.ID, 2*r.ID+1)).Sparse(), rowsOf("x", 1))
	})
	on(t, 1, func(r rank) {
		u, column := &device{data: []byte{9, 8, 7, 6}}, &device{size: 1}
		r.Check(r.read(c, vars.Array("u", byteCell, u, []int{4}, grid.Span(0, 4)).Sparse(),
			rowsOf("x", 0), vars.Rows("new", byteCell, column).Follow("x").Optional()))
		if !bytes.Equal(u.data, []byte{1, 8, 1, 6}) || !bytes.Equal(column.data, []byte{0, 0}) {
			r.Fatalf("got %v and %v", u.data, column.data)
		}
	})
}

func TestDeviceIsSavedInPieces(t *testing.T) {
	shape := []int{3, 3 << 20}
	d := &device{data: make([]byte, 9<<20)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(d.data) // it never fails
	c := saveOn(t, 1, func(rank) []vars.Var {
		return list(vars.Array("u", byteCell, d, shape, layout.Whole(shape)), vars.Rows("x", byteCell, d))
	})
	for _, name := range []string{"u", "x"} {
		if !bytes.Equal(c.data[c.array(name, layout.PartData)].Data, d.data) {
			t.Errorf("%s is stored wrongly", name)
		}
	}
	if d.largest > 4<<20 {
		t.Errorf("the save copied %d bytes at once", d.largest)
	}
}

func TestFailingMemoryGivesEveryRankOneError(t *testing.T) {
	c, older := saveForeignState(t), emptyCheckpoint(t)
	for name, pick := range map[string]func(*foreignState) *device{
		"array":  func(s *foreignState) *device { return &s.array },
		"keyed":  func(s *foreignState) *device { return &s.keyed },
		"rows":   func(s *foreignState) *device { return &s.rows },
		"owned":  func(s *foreignState) *device { return &s.owned },
		"column": func(s *foreignState) *device { return &s.column },
	} {
		on(t, 2, func(r rank) {
			// broken returns Optional variables, of which one fails on rank 1.
			broken := func(method string, passes int) []vars.Var {
				s := newForeignState(r, narrowCell)
				if r.ID == 1 {
					pick(s).fails, pick(s).passes = method, passes
				}
				return each(s.vars(r, narrowCell), vars.Var.Optional)
			}
			want := fmt.Sprintf("rank 1: variable %q: %v", name, errDevice)
			r.fails(r.save(new(checkpoint), 1, false, broken("CopyOut", 0)...), nil, "rank 1", errDevice.Error())
			r.fails(r.read(c, broken("CopyIn", 0)...), nil, want)
			if name != "array" && name != "keyed" {
				r.fails(r.read(c, broken("Resize", 0)...), nil, want)
			}
			// If the backup or the undo fails, the restore must not go on to an older checkpoint.
			for _, list := range [][]vars.Var{broken("CopyOut", 0), broken("CopyIn", 1)} {
				err := r.readAndSkip(c, older, list...)
				r.fails(err, nil, want)
				if errors.Is(err, errs.ErrSkip) || errs.IsDamage(err) {
					r.Errorf("%v lets the restore go on", err)
				}
			}
		})
	}
}

func TestWrongDescriptionsGiveEveryRankOneError(t *testing.T) {
	odd, invalid := vars.Host{1, 2, 3}, elem.Native{Type: &layout.Type{Class: layout.Float, Size: 3}}
	c := saveForeignState(t)
	on(t, 2, func(r rank) {
		r.refusesSave(list(vars.Rows("x", elem.Native{}, &device{})), "a type is missing")
		r.refusesSave(list(vars.Keyed("x", invalid, nil, odd)), `no "float" has 3 bytes`)
		r.refusesSave(list(vars.Value("x", plain{Type: invalid, Data: odd})), `no "float" has 3 bytes`)
		r.refusesSave(list(vars.Value("x", plain{Type: narrowCell, Data: odd})), "3 bytes is not one")
		r.refusesSave(list(vars.Array("x", narrowCell, odd, []int{1}, grid.Span(0, 1))), "3 bytes are not a whole number")
		r.refusesSave(list(vars.Rows("x", narrowCell, &device{data: odd})), "3 bytes are not a whole number")
		r.refusesSave(list(vars.Blocks("x", narrowCell, blockSet{blocks: map[int64][]byte{4: odd}})), "3 bytes of block 4")

		r.mismatch(r.read(c, vars.Value("value", plain{Type: byteCell, Data: odd[:1]})), "does not convert")
		r.fails(r.read(c, vars.Rows("rows", narrowCell, &device{size: 3})), nil, "18 bytes after it was resized to 6 rows of 2")
		blocks := func(size int, err error) vars.Var {
			return vars.Blocks("blocks", narrowCell, blockSet{map[int64][]byte{5: nil}, size, err}).Partial()
		}
		r.fails(r.read(c, blocks(3, nil)), nil, "block 5 has 15 bytes after it was resized")
		r.fails(r.read(c, blocks(2, errDevice)), nil, `"blocks"`, errDevice.Error())
	})
}
