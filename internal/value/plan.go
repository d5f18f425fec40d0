package value

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/layout"
)

// A schema is all that follows from the Go type of a value.
type schema struct {
	root   *plan
	header []byte // the table of element types that opens a Tagged value
	// writesInPlace says that a restore keeps the value, or something that it points to, at its address.
	writesInPlace bool
}

// A plan says how to store one Go type.
type plan struct {
	goType    reflect.Type
	marshaler *marshaler   // if the type stores itself
	plain     *layout.Type // if it is stored as raw bytes
	index     int          // of plain, in the table
	key, elem *plan
	fields    []field
	skips     bool // some field is tagged "-"
}

// inPlace reports whether the value's own memory holds a marshaler or a skipped
// field. Such a value is not plain, and a restore keeps it at its address.
func (p *plan) inPlace() bool {
	return p.marshaler != nil || p.skips ||
		p.goType.Kind() == reflect.Array && p.elem.inPlace() ||
		slices.ContainsFunc(p.fields, func(f field) bool { return f.plan.inPlace() })
}

type field struct {
	elem.Member
	plan *plan
}

var schemas sync.Map // reflect.Type to *schema

func schemaOf(t reflect.Type) (*schema, error) {
	if s, ok := schemas.Load(t); ok {
		return s.(*schema), nil
	}
	root, err := planner{}.plan(t)
	if err != nil {
		return nil, fmt.Errorf("type %v: %w", t, err)
	}
	plans := map[*plan]bool{}
	table := root.number(nil, plans)
	s := &schema{root, binary.AppendUvarint(nil, uint64(len(table))), root.inPlace()}
	for p := range plans {
		s.writesInPlace = s.writesInPlace || p.goType.Kind() == reflect.Pointer && p.elem != nil && p.elem.inPlace()
	}
	for _, t := range table {
		text, err := t.MarshalJSON()
		if err != nil {
			return nil, err
		}
		s.header = appendSized(s.header, text)
	}
	schemas.Store(t, s)
	return s, nil
}

// number adds the plain types under p to table, in an order that depends on no value.
func (p *plan) number(table []*layout.Type, seen map[*plan]bool) []*layout.Type {
	if p == nil || seen[p] {
		return table
	}
	seen[p] = true
	if p.plain != nil {
		p.index = len(table)
		return append(table, p.plain)
	}
	for _, f := range p.fields {
		table = f.plan.number(table, seen)
	}
	return p.elem.number(p.key.number(table, seen), seen)
}

// A planner remembers the plans that it has begun, so that types may recur.
type planner map[reflect.Type]*plan

func (pl planner) plan(t reflect.Type) (*plan, error) {
	if p, ok := pl[t]; ok {
		return p, nil
	}
	p := &plan{goType: t}
	pl[t] = p
	m := marshalerOf(t)
	if m == nil {
		return p, pl.planParts(p)
	}
	// Text is written for people and may round, so it is the last resort.
	if m.tag == TagText {
		if attempt := maps.Clone(pl); attempt.planParts(p) == nil {
			maps.Copy(pl, attempt)
			return p, nil
		}
	}
	*p = plan{goType: t, marshaler: m}
	return p, nil
}

func (pl planner) planParts(p *plan) (err error) {
	t := p.goType
	switch t.Kind() {
	case reflect.Interface, reflect.Func, reflect.Chan, reflect.Uintptr, reflect.UnsafePointer:
		return fmt.Errorf(`%v cannot be saved, as no %v can; tag a field ckpt:"-" to skip it`, t, t.Kind())
	case reflect.Struct:
		err = pl.planFields(p)
	case reflect.Pointer:
		p.elem, err = pl.plan(t.Elem())
	case reflect.Map:
		if p.key, err = pl.plan(t.Key()); err != nil {
			return elem.Under("[key]", err)
		}
		fallthrough
	case reflect.Slice, reflect.Array:
		p.elem, err = pl.plan(t.Elem())
		err = elem.Under("[]", err)
	default:
	}
	if err == nil && elem.PointerFree(t) && !p.inPlace() {
		p.plain = elem.Of(t).Type // nil beyond the limits of an element, so such a type is stored by its parts
	}
	return err
}

func (pl planner) planFields(p *plan) error {
	if t := p.goType; t.Name() == "Rand" && strings.HasPrefix(t.PkgPath(), "math/rand") {
		return errors.New("a rand.Rand hides its state; save its source instead, a PCG or ChaCha8 of math/rand/v2")
	}
	members, err := elem.Members(p.goType)
	if err != nil {
		return err
	}
	p.skips = slices.ContainsFunc(members, func(m elem.Member) bool { return m.Skip })
	for _, m := range members {
		if m.Skip {
			continue
		}
		f := m.Field
		embedded := f.Anonymous && f.Type.Kind() == reflect.Struct
		if !f.IsExported() && !embedded && !elem.PointerFree(f.Type) {
			return elem.Under("."+f.Name, fmt.Errorf(`an unexported %v cannot be saved; export it, or tag it ckpt:"-" to skip it`, f.Type))
		}
		part, err := pl.plan(f.Type)
		if err != nil {
			return elem.Under("."+f.Name, err)
		}
		p.fields = append(p.fields, field{m, part})
	}
	return nil
}
