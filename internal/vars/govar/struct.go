package govar

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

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

func appendStruct(list []vars.Var, prefix string, s reflect.Value, optional bool) ([]vars.Var, error) {
	if len(prefix) > layout.MaxName {
		return nil, fmt.Errorf("structs nest without end, as in %.40s", prefix)
	}
	fields, err := fieldsOf(s)
	if err != nil {
		return nil, err
	}
	for _, f := range fields {
		f.Optional = f.Optional || optional
		if f.Kind != kindStruct {
			list = append(list, f.modify(f.variable(prefix+f.Name), prefix))
			continue
		}
		list, err = appendStruct(list, prefix+f.Name+"/", f.Value, f.Optional)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.Name, err)
		}
	}
	return list, nil
}

// variable returns the field as a variable without modifiers.
func (f *field) variable(name string) vars.Var {
	switch f.Kind {
	case layout.KindArray:
		return Array(name, f.Value.Interface(), f.Shape, f.Box).Halo(f.Low, f.High)
	case layout.KindRows:
		if f.Owner != nil {
			return RowsBy(name, f.Value.Addr().Interface(), *f.Owner)
		}
		return Rows(name, f.Value.Addr().Interface())
	case layout.KindKeyed:
		return Keyed(name, f.IDs, f.Value.Interface())
	case layout.KindBlocks:
		return Blocks(name, f.Value.Interface())
	case layout.KindLocal:
		return Local(name, f.Value.Addr().Interface())
	default:
		return Value(name, f.Value.Addr().Interface())
	}
}

// modify applies the modifiers of the field's tag to v.
func (f *field) modify(v vars.Var, prefix string) vars.Var {
	if f.Optional {
		v = v.Optional()
	}
	if f.Partial {
		v = v.Partial()
	}
	if f.Sparse {
		v = v.Sparse()
	}
	if f.Float32 {
		v = v.Float32()
	}
	if f.Follow != "" {
		v = v.Follow(prefix + f.Follow)
	}
	return v
}

// kindStruct is the kind of a field whose own fields are variables.
const kindStruct layout.Kind = "struct"

// A field is a struct field that is saved, with the values of the fields that
// its tag refers to.
type field struct {
	Name  string // in a checkpoint
	Kind  layout.Kind
	Value reflect.Value // which can be set, and has a type that suits the kind

	Optional, Partial, Sparse, Float32 bool

	Shape, Low, High []int
	Box              layout.Box
	IDs              []int64
	Owner            *Owner // a func(*T) int, for a []T
	Follow           string // the Name of the lead
}

// references lists, for each kind, the options that name another field.
var references = map[layout.Kind]struct{ required, allowed []string }{
	layout.KindValue:  {},
	layout.KindLocal:  {},
	layout.KindBlocks: {},
	kindStruct:        {},
	layout.KindArray:  {required: []string{"shape", "box"}, allowed: []string{"halo", "low", "high"}},
	layout.KindRows:   {allowed: []string{"owner", "follow"}},
	layout.KindKeyed:  {required: []string{"ids"}},
}

// fieldsOf returns the fields of s that are not blank or tagged "-". It is a pointer
// to a struct, or a struct that can be set.
func fieldsOf(s reflect.Value) (fields []field, _ error) {
	s = reflect.Indirect(s)
	if !s.IsValid() {
		return nil, errNilPointer
	}
	if s.Kind() != reflect.Struct {
		return nil, fmt.Errorf("%v is not a struct", s.Type())
	}
	owners := map[string]string{}
	for member := range s.Type().Fields() {
		name, options := split(member)
		if member.Name == "_" || name == "-" {
			continue
		}
		f := field{Name: name, Value: open(s, member)}
		if err := f.apply(s, options); err != nil {
			return nil, fmt.Errorf("field %s: %w", member.Name, err)
		}
		if other, taken := owners[name]; taken {
			return nil, fmt.Errorf("fields %s and %s are both stored as %q", other, member.Name, name)
		}
		owners[name], fields = member.Name, append(fields, f)
	}
	return fields, nil
}

func split(member reflect.StructField) (name, options string) {
	name, options, _ = strings.Cut(member.Tag.Get("ckpt"), ",")
	return cmp.Or(strings.TrimSpace(name), member.Name), options
}

// open returns a member of s that can be set even if it is not exported.
func open(s reflect.Value, member reflect.StructField) reflect.Value {
	return reflect.NewAt(member.Type, s.FieldByIndex(member.Index).Addr().UnsafePointer()).Elem()
}

// apply sets f from the options of its tag.
func (f *field) apply(s reflect.Value, options string) error {
	flags := map[string]*bool{"optional": &f.Optional, "partial": &f.Partial, "sparse": &f.Sparse, "float32": &f.Float32}
	var keys, members []string
	for option := range strings.SplitSeq(options, ",") {
		key, member, refers := strings.Cut(option, "=")
		key = strings.ToLower(strings.TrimSpace(key))
		switch _, isKind := references[layout.Kind(key)]; {
		case refers:
			keys, members = append(keys, key), append(members, strings.TrimSpace(member))
		case isKind && f.Kind != "":
			return fmt.Errorf("it cannot be both %s and %s", f.Kind, key)
		case isKind:
			f.Kind = layout.Kind(key)
		case flags[key] != nil:
			*flags[key] = true
		case key != "":
			return fmt.Errorf("unknown option %q: the kinds are value, local, array, rows, keyed, blocks and struct, "+
				"and the modifiers optional, partial, sparse and float32", option)
		}
	}
	f.Kind = cmp.Or(f.Kind, layout.KindValue)
	if err := f.checkKind(keys); err != nil {
		return err
	}
	for i, key := range keys {
		if err := f.refer(s, key, members[i]); err != nil {
			return fmt.Errorf("%s=%s: %w", key, members[i], err)
		}
	}
	return nil
}

// checkKind checks the field's type, and the keys of its references.
func (f *field) checkKind(keys []string) error {
	switch t := f.Value.Type(); f.Kind {
	case layout.KindArray, layout.KindRows, layout.KindKeyed:
		if t.Kind() != reflect.Slice {
			return fmt.Errorf("%s needs a slice, not %v", f.Kind, t)
		}
	case layout.KindBlocks:
		if t.Kind() != reflect.Map || t.Key() != reflect.TypeFor[int64]() || t.Elem().Kind() != reflect.Slice {
			return fmt.Errorf("blocks needs a map[int64][]T, not %v", t)
		}
	case kindStruct:
		if f.Partial || f.Sparse || f.Float32 {
			return errors.New("the only modifier of a struct is optional")
		}
	}
	refs := references[f.Kind]
	for _, key := range keys {
		if all := slices.Concat(refs.required, refs.allowed); !slices.Contains(all, key) {
			return fmt.Errorf("%s has no option %s=; it has %q", f.Kind, key, all)
		}
	}
	for _, key := range refs.required {
		if !slices.Contains(keys, key) {
			return fmt.Errorf("%s needs %s=FIELD", f.Kind, key)
		}
	}
	return nil
}

// refer takes the option of the given key from the member of s with the given name.
func (f *field) refer(s reflect.Value, key, name string) error {
	member, ok := s.Type().FieldByName(name)
	if !ok || len(member.Index) > 1 {
		return errors.New("the struct has no such field")
	}
	// What describes a partition is seldom state, and saving it would be a guess.
	if _, tagged := member.Tag.Lookup("ckpt"); !tagged {
		return errors.New(`that field needs a tag: ckpt:"-" unless it is saved too`)
	}
	switch v := open(s, member); key {
	case "shape":
		return assign(&f.Shape, v)
	case "box":
		return assign(&f.Box, v)
	case "low":
		return assign(&f.Low, v)
	case "high":
		return assign(&f.High, v)
	case "halo":
		return cmp.Or(assign(&f.Low, v), assign(&f.High, v))
	case "ids":
		return assign(&f.IDs, v)
	case "follow":
		f.Follow, _ = split(member)
		return nil
	default:
		f.Owner = (*Owner)(v.Addr().UnsafePointer())
		row := reflect.PointerTo(f.Value.Type().Elem())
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
