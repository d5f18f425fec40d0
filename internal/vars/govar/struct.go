package govar

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/quantize"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/layout"
)

// Struct returns a variable for each field of *state. docs/variables.md specifies
// the ckpt tags that describe them.
func Struct(state any) []vars.Var {
	list, err := appendStruct(nil, "", reflect.ValueOf(state), false)
	if err != nil {
		return []vars.Var{vars.Invalid(reflect.TypeOf(state).Elem().String(), "", err)}
	}
	return list
}

// appendStruct appends the variables of s. If optional is set, all of them are Optional.
func appendStruct(list []vars.Var, prefix string, s reflect.Value, optional bool) ([]vars.Var, error) {
	if len(prefix) > layout.MaxName {
		return nil, fmt.Errorf("structs nest without end, as in %.40s", prefix)
	}
	fields, err := fieldsOf(s)
	if err != nil {
		return nil, err
	}
	for _, f := range fields {
		if optional {
			f.modifiers = append(f.modifiers, "optional")
		}
		if f.kind != kindStruct {
			list = append(list, f.variable(prefix))
			continue
		}
		list, err = appendStruct(list, prefix+f.name+"/", f.value, slices.Contains(f.modifiers, "optional"))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.name, err)
		}
	}
	return list, nil
}

// variable returns the field as a variable whose name starts with prefix.
func (f *field) variable(prefix string) (v vars.Var) {
	switch name := prefix + f.name; f.kind {
	case layout.KindArray:
		v = Array(name, f.value.Interface(), f.shape, f.box).Halo(f.low, f.high)
	case layout.KindRows:
		v = Rows(name, f.value.Addr().Interface())
	case layout.KindKeyed:
		v = Keyed(name, f.ids, f.value.Interface())
	case layout.KindBlocks:
		v = Blocks(name, f.value.Interface())
	case layout.KindLocal:
		v = Local(name, f.value.Addr().Interface())
	case kindGraph:
		v = Graph(name, f.value.Addr().Interface())
	default:
		v = Value(name, f.value.Addr().Interface())
	}
	if f.owner != nil {
		v = v.By(*f.owner)
	}
	if f.follow != "" {
		v = v.Follow(prefix + f.follow)
	}
	if f.axes != nil {
		v = v.Axes(f.axes...)
	}
	if f.origin != nil || f.spacing != nil {
		v = v.Grid(f.origin, f.spacing)
	}
	for _, attr := range f.attrs {
		v = v.Attr(attr[0], attr[1])
	}
	if f.tolerance != nil {
		v = v.Tolerance(*f.tolerance)
	}
	for _, name := range f.modifiers {
		v = modifiers[name](v)
	}
	return v
}

// modifiers holds the options of a tag that stand for a method of the variable.
var modifiers = map[string]func(vars.Var) vars.Var{
	"optional": vars.Var.Optional,
	"partial":  vars.Var.Partial,
	"sparse":   vars.Var.Sparse,
	"float32":  vars.Var.Float32,
}

// kindStruct is the kind of a field whose own fields are variables.
const kindStruct layout.Kind = "struct"

// kindGraph is the kind of a field that is the root of a graph.
const kindGraph layout.Kind = "graph"

// A field is a struct field that is saved, with the values of the fields that
// its tag refers to.
type field struct {
	name      string // in a checkpoint
	kind      layout.Kind
	value     reflect.Value // which can be set, and has a type that suits the kind
	modifiers []string
	tolerance *quantize.Tolerance

	shape, low, high []int
	box              layout.Box
	ids              []int64
	owner            *Owner // a func(*T) int, for a []T
	follow           string // the name of the lead

	axes            []string
	origin, spacing []float64
	attrs           [][2]string // names and texts
}

// references lists, for each kind, the options that name another field.
var references = map[layout.Kind]struct{ required, allowed []string }{
	layout.KindValue:  {},
	layout.KindLocal:  {},
	layout.KindBlocks: {},
	kindStruct:        {},
	kindGraph:         {},
	layout.KindArray:  {required: []string{"shape", "box"}, allowed: []string{"halo", "low", "high", "origin", "spacing"}},
	layout.KindRows:   {allowed: []string{"owner", "follow"}},
	layout.KindKeyed:  {required: []string{"ids"}},
}

// fieldsOf returns the fields of s that are not blank or tagged "-". The value s
// is a pointer to a struct, or a struct that can be set.
func fieldsOf(s reflect.Value) (fields []field, _ error) {
	s = reflect.Indirect(s)
	if !s.IsValid() {
		return nil, errNilPointer
	}
	if s.Kind() != reflect.Struct {
		return nil, fmt.Errorf("%v is not a struct", s.Type())
	}
	members, err := elem.Tagged(s.Type())
	for _, m := range members {
		if m.Skip {
			continue
		}
		f := field{name: m.Name, value: m.In(s)}
		if err := f.apply(m.Options, s, members); err != nil {
			return nil, fmt.Errorf("field %s: %w", m.Field.Name, err)
		}
		fields = append(fields, f)
	}
	return fields, err
}

// apply sets f from the options of its tag, which may refer to the members of s.
func (f *field) apply(options string, s reflect.Value, members []elem.Member) error {
	var keys, names []string
	for option := range strings.SplitSeq(options, ",") {
		key, name, refers := strings.Cut(option, "=")
		_, attr, _ := strings.Cut(strings.TrimSpace(key), ".")
		key, name = strings.ToLower(strings.TrimSpace(key)), strings.TrimSpace(name)
		switch _, isKind := references[layout.Kind(key)]; {
		case refers && key == "axes":
			f.axes = strings.Fields(name)
		case refers && key == "units":
			f.attrs = append(f.attrs, [2]string{key, name})
		case refers && strings.HasPrefix(key, "attr."):
			f.attrs = append(f.attrs, [2]string{attr, name})
		case key == "tolerance" || key == "relative_tolerance":
			if err := f.tolerate(name, key != "tolerance"); err != nil {
				return fmt.Errorf("%s=%s: %w", key, name, err)
			}
		case refers:
			keys, names = append(keys, key), append(names, name)
		case isKind && f.kind != "":
			return fmt.Errorf("it cannot be both %s and %s", f.kind, key)
		case isKind:
			f.kind = layout.Kind(key)
		case modifiers[key] != nil:
			f.modifiers = append(f.modifiers, key)
		case key != "":
			return fmt.Errorf("unknown option %q: the kinds are value, local, graph, array, rows, keyed, blocks and struct, "+
				"and the modifiers optional, partial, sparse, float32, tolerance= and relative_tolerance=", option)
		}
	}
	f.kind = cmp.Or(f.kind, layout.KindValue)
	if err := f.checkKind(keys); err != nil {
		return err
	}
	for i, key := range keys {
		if err := f.refer(key, names[i], s, members); err != nil {
			return fmt.Errorf("%s=%s: %w", key, names[i], err)
		}
	}
	return nil
}

// tolerate gives f the tolerance whose bound is in text.
func (f *field) tolerate(text string, relative bool) error {
	bound, err := strconv.ParseFloat(text, 64)
	switch {
	case err != nil:
		return errors.New("it needs a number, such as 1e-6")
	case f.tolerance != nil:
		return errors.New("the field has a tolerance already")
	}
	f.tolerance = &quantize.Tolerance{Bound: bound, Relative: relative}
	return nil
}

// checkKind checks the field's type, and the keys of its references.
func (f *field) checkKind(keys []string) error {
	switch t := f.value.Type(); f.kind {
	case layout.KindArray, layout.KindRows, layout.KindKeyed:
		if t.Kind() != reflect.Slice {
			return fmt.Errorf("%s needs a slice, not %v", f.kind, t)
		}
	case layout.KindBlocks:
		if t.Kind() != reflect.Map || t.Key() != reflect.TypeFor[int64]() || t.Elem().Kind() != reflect.Slice {
			return fmt.Errorf("blocks needs a map[int64][]T, not %v", t)
		}
	case kindStruct:
		if slices.ContainsFunc(f.modifiers, func(name string) bool { return name != "optional" }) || f.axes != nil || f.attrs != nil || f.tolerance != nil {
			return errors.New("the only modifier of a struct is optional")
		}
	}
	refs := references[f.kind]
	for _, key := range keys {
		if all := slices.Concat(refs.required, refs.allowed); !slices.Contains(all, key) {
			return fmt.Errorf("%s has no option %s=; it has %q", f.kind, key, all)
		}
	}
	for _, key := range refs.required {
		if !slices.Contains(keys, key) {
			return fmt.Errorf("%s needs %s=FIELD", f.kind, key)
		}
	}
	return nil
}

// refer takes the option of the given key from the member of s with the given name.
func (f *field) refer(key, name string, s reflect.Value, members []elem.Member) error {
	i := slices.IndexFunc(members, func(m elem.Member) bool { return m.Field.Name == name })
	if i < 0 {
		return errors.New("the struct has no such field")
	}
	// A shape, a box or a list of ids is seldom state, so the program must say whether to save it.
	if _, tagged := members[i].Field.Tag.Lookup("ckpt"); !tagged {
		return errors.New(`that field needs a tag: ckpt:"-" unless it is saved too`)
	}
	switch v := members[i].In(s); key {
	case "shape":
		return assign(&f.shape, v)
	case "box":
		return assign(&f.box, v)
	case "low":
		return assign(&f.low, v)
	case "high":
		return assign(&f.high, v)
	case "halo":
		return cmp.Or(assign(&f.low, v), assign(&f.high, v))
	case "origin":
		return assign(&f.origin, v)
	case "spacing":
		return assign(&f.spacing, v)
	case "ids":
		return assign(&f.ids, v)
	case "follow":
		f.follow = members[i].Name
		return nil
	default:
		f.owner = (*Owner)(v.Addr().UnsafePointer())
		row := reflect.PointerTo(f.value.Type().Elem())
		return checkType(v, reflect.FuncOf([]reflect.Type{row}, []reflect.Type{reflect.TypeFor[int]()}, false))
	}
}

func assign[T any](dst *T, v reflect.Value) error {
	err := checkType(v, reflect.TypeFor[T]())
	if err == nil {
		reflect.ValueOf(dst).Elem().Set(v)
	}
	return err
}

func checkType(v reflect.Value, want reflect.Type) error {
	if !v.Type().AssignableTo(want) {
		return fmt.Errorf("that field is %v, not %v", v.Type(), want)
	}
	return nil
}
