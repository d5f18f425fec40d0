package elem

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"
)

// A Member is a struct field with its ckpt tag applied.
type Member struct {
	Field    reflect.StructField
	Name     string // in a checkpoint
	Options  string // the rest of the tag, after the first comma
	Optional bool   // whether a checkpoint may lack it
	Skip     bool   // whether it is tagged "-"
}

// In returns the member of an addressable struct. It can be set even if it is unexported.
func (m *Member) In(s reflect.Value) reflect.Value {
	field := s.Field(m.Field.Index[0])
	if field.CanSet() {
		return field
	}
	return reflect.NewAt(m.Field.Type, Address(field)).Elem()
}

// Tagged returns the fields of struct t, except the blank ones. It leaves their
// options to the caller.
func Tagged(t reflect.Type) (members []Member, _ error) {
	owner := make(map[string]string)
	for f := range t.Fields() {
		if f.Name == "_" {
			continue
		}
		name, options, _ := strings.Cut(f.Tag.Get("ckpt"), ",")
		name = cmp.Or(strings.TrimSpace(name), f.Name)
		if other, taken := owner[name]; taken && name != "-" {
			return nil, fmt.Errorf("fields %s and %s are both stored as %q", other, f.Name, name)
		}
		owner[name] = f.Name
		members = append(members, Member{Field: f, Name: name, Options: options, Skip: name == "-"})
	}
	return members, nil
}

// Members is [Tagged] for a struct within an element or a value, where the only
// option is "optional".
func Members(t reflect.Type) ([]Member, error) {
	members, err := Tagged(t)
	for i, m := range members {
		for option := range strings.SplitSeq(m.Options, ",") {
			switch strings.ToLower(strings.TrimSpace(option)) {
			case "":
			case "optional":
				members[i].Optional = true
			default:
				return nil, fmt.Errorf(`the ckpt tag of %s has the unknown option %q; the only one is "optional"`, m.Field.Name, option)
			}
		}
	}
	return members, err
}

// A pathError is an error about a part of an element or a value.
type pathError struct {
	path string
	err  error
}

func (e *pathError) Error() string {
	return fmt.Sprintf("field %s: %v", strings.TrimPrefix(e.path, "."), e.err)
}

func (e *pathError) Unwrap() error { return e.err }

// Under puts step, such as ".X" or "[]", at the front of the path that err names.
// It returns nil if err is nil.
func Under(step string, err error) error {
	const maxPath = 200
	if err == nil {
		return nil
	}
	if inner, ok := errors.AsType[*pathError](err); ok {
		step, err = step+inner.path, inner.err
	}
	if len(step) > maxPath {
		step = strings.ToValidUTF8(step[:maxPath], "") + "..."
	}
	return &pathError{step, err}
}
