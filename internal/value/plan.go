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

	*traits // only in a graph
}

// inPlace reports whether the value's own memory holds a marshaler or a skipped
// field. Such a value is not plain, and a restore keeps it at its address.
func (p *plan) inPlace() bool {
	return p.marshaler != nil || p.skips ||
		p.goType.Kind() == reflect.Array && p.elem.inPlace() ||
		slices.ContainsFunc(p.fields, func(f field) bool { return f.plan.inPlace() })
}

// holdsLock reports whether the value's own memory holds a mutex that is not stored.
func (p *plan) holdsLock() bool {
	return isLock(p.goType) && p.fields == nil ||
		p.goType.Kind() == reflect.Array && p.elem != nil && p.elem.holdsLock() ||
		slices.ContainsFunc(p.fields, func(f field) bool { return f.plan.holdsLock() })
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
	root, err := planner{plans: map[reflect.Type]*plan{}}.plan(t)
	if err != nil {
		return nil, fmt.Errorf("type %v: %w", t, err)
	}
	plans := map[*plan]bool{}
	table := root.number(nil, plans)
	s := &schema{root: root, writesInPlace: root.inPlace()}
	for p := range plans {
		s.writesInPlace = s.writesInPlace || p.goType.Kind() == reflect.Pointer && p.elem != nil && p.elem.inPlace()
	}
	if s.header, err = appendTable(nil, table); err != nil {
		return nil, err
	}
	schemas.Store(t, s)
	return s, nil
}

func appendTable(out []byte, table []*layout.Type) ([]byte, error) {
	out = binary.AppendUvarint(out, uint64(len(table)))
	for _, t := range table {
		text, err := t.MarshalJSON()
		if err != nil {
			return nil, err
		}
		out = appendSized(out, text)
	}
	return out, nil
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
type planner struct {
	plans    map[reflect.Type]*plan
	forGraph bool // interfaces and all unexported fields are allowed
}

func (pl planner) plan(t reflect.Type) (*plan, error) {
	if p, ok := pl.plans[t]; ok {
		return p, nil
	}
	p := &plan{goType: t}
	pl.plans[t] = p
	m := marshalerOf(t)
	if m == nil {
		return p, pl.planParts(p)
	}
	// Text is written for people and may round, so it is the last resort. The rules of a Value
	// decide even in a graph, because a type that hides pointers, such as netip.Addr, may compare them.
	switch {
	case m.tag != TagText:
	case !pl.forGraph:
		if pl.attempt(func(a planner) error { return a.planParts(p) }) == nil {
			return p, nil
		}
	case !storedAsText(t):
		return p, pl.planParts(p)
	}
	*p = plan{goType: t, marshaler: m}
	return p, nil
}

func storedAsText(t reflect.Type) bool {
	p, _ := planner{plans: map[reflect.Type]*plan{}}.plan(t) // Text is there to fall back on.
	return p.marshaler != nil
}

// attempt keeps the plans that work makes only if it succeeds.
func (pl planner) attempt(work func(planner) error) error {
	trial := planner{maps.Clone(pl.plans), pl.forGraph}
	err := work(trial)
	if err == nil {
		maps.Copy(pl.plans, trial.plans)
	}
	return err
}

func unsavable(t reflect.Type, why string) error {
	return fmt.Errorf(`%v cannot be saved, as %s; tag a field ckpt:"-" to skip it`, t, why)
}

func (pl planner) planParts(p *plan) (err error) {
	t := p.goType
	switch {
	case pl.forGraph && isHandle(t):
		return unsavable(t, "it means something only in this process")
	case pl.forGraph && (t.Kind() == reflect.Interface || isLock(t)):
		return nil
	}
	switch t.Kind() {
	case reflect.Interface, reflect.Func, reflect.Chan, reflect.Uintptr, reflect.UnsafePointer:
		return unsavable(t, fmt.Sprintf("no %v can", t.Kind()))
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
	if err == nil && elem.PointerFree(t) && !p.inPlace() && !p.holdsLock() {
		p.plain = elem.Of(t).Type // nil beyond the limits of an element, so such a type is stored by its parts
	}
	return err
}

func (pl planner) planFields(p *plan) error {
	if t := p.goType; !pl.forGraph && t.Name() == "Rand" && strings.HasPrefix(t.PkgPath(), "math/rand") {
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
		if !pl.forGraph && !f.IsExported() && !embedded && !elem.PointerFree(f.Type) {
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
