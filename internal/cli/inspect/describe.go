package inspect

import (
	"cmp"

	"github.com/ckpt-go/ckpt/internal/cli/window"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/layout"
)

// shownValue is the most bytes in a Value that a description reads.
const shownValue = 1 << 10

// A Description is what a checkpoint holds.
type Description struct {
	Summary
	Version        int               `json:"format_version"`
	ProgramVersion int               `json:"program_version"`
	Incremental    bool              `json:"incremental"`
	Attrs          map[string]string `json:"attrs,omitempty"`
	Variables      []Variable        `json:"variables"`
	Files          []format.File     `json:"files"`
}

// A Variable describes one variable.
type Variable struct {
	Name      string      `json:"name"`
	Kind      layout.Kind `json:"kind"`
	Type      string      `json:"type"`
	Shape     []int       `json:"shape"` // of its data as stored
	Bytes     int64       `json:"bytes"` // of that shape, holes included
	Sparse    bool        `json:"sparse,omitempty"`
	Rounded   bool        `json:"rounded,omitempty"`
	Tolerance float64     `json:"tolerance,omitempty"` // absolute
	Keys      *int        `json:"keys,omitempty"`      // how many ids or blocks
	Value     string      `json:"value,omitempty"`     // of a small Value
	layout.Description
	Stats []Stats `json:"stats,omitempty"` // set by AddStats
}

// Describe reads the manifest and the small Values. If only those cannot be
// read, the description's health says why.
func (c Checkpoint) Describe() (Description, error) {
	m, err := c.Manifest()
	if err != nil {
		return Description{}, err
	}
	d := Description{c.summarize(m), m.Version, m.ProgramVersion, m.Incremental, m.Attrs, variablesOf(m), m.Files}
	if m.Local != nil {
		return d, nil
	}
	if err := c.Explain(readValues(c.source(m), d.Variables)); err != nil && d.Problem == "" {
		d.Health, d.Problem = healthOf(err), err.Error()
	}
	return d, nil
}

func variablesOf(m *format.Manifest) []Variable {
	keys := map[string]*int{}
	for _, a := range m.Arrays {
		if a.Part == layout.PartKeys {
			keys[a.Name] = &a.Shape[0]
		}
	}
	variables := []Variable{}
	for _, a := range m.Arrays {
		if a.Part == layout.PartData {
			variables = append(variables, Variable{
				Name: a.Name, Kind: a.Kind, Type: window.TypeName(&a), Shape: a.Shape, Bytes: int64(a.Len() * a.Type.Size),
				Sparse: a.Sparse, Rounded: a.Rounded, Tolerance: a.Tolerance, Keys: keys[a.Name], Description: a.Description,
			})
		}
	}
	return variables
}

func readValues(src *fetch.Source, variables []Variable) error {
	shown := func(a *layout.Array) bool { return a.Kind == layout.KindValue && a.Len()*a.Type.Size <= shownValue }
	x, err := window.Open(src, shown)
	if err != nil {
		return err
	}
	defer x.Close()
	var first error
	for i, v := range variables {
		if a := x.Array(v.Name, layout.PartData); a != nil {
			variables[i].Value, err = readValue(a)
			first = cmp.Or(first, err)
		}
	}
	return first
}

func readValue(a *window.Array) (string, error) {
	list, err := a.List()
	if err != nil {
		return "", err
	}
	defer list.Close()
	if _, _, err := list.Next(); err != nil {
		return "", err
	}
	return list.Text()
}
