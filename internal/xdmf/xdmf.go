// Package xdmf describes the HDF5 files of checkpoints to ParaView and VisIt. It needs no libhdf5.
package xdmf

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ckpt-go/ckpt/layout"
)

// These are the names of the files in a checkpoint of the HDF5 layout.
const (
	Name     = "checkpoint.xdmf"
	DataName = "checkpoint.h5"
)

type document struct {
	XMLName xml.Name `xml:"Xdmf"`
	Version string   `xml:",attr"`
	Grids   []grid   `xml:"Domain>Grid"`
}

// A grid is either a collection of grids, or points with values.
type grid struct {
	Name           string `xml:",attr"`
	GridType       string `xml:",attr"`
	CollectionType string `xml:",attr,omitempty"`

	Time       *instant
	Topology   *topology
	Geometry   *geometry
	Attributes []attribute `xml:"Attribute"`
	Grids      []grid      `xml:"Grid"`
}

type instant struct {
	Value int `xml:",attr"`
}

type topology struct {
	TopologyType    string `xml:",attr"`
	Dimensions      string `xml:",attr"`
	NodesPerElement int    `xml:",attr,omitempty"`
}

type geometry struct {
	GeometryType string `xml:",attr"`
	Items        []item `xml:"DataItem"`
}

type attribute struct {
	Name          string `xml:",attr"`
	AttributeType string `xml:",attr"`
	Center        string `xml:",attr"`
	Item          item   `xml:"DataItem"`
}

// An item is numbers, or the place of a dataset.
type item struct {
	Format     string `xml:",attr"`
	NumberType string `xml:",attr"`
	Precision  int    `xml:",attr,omitempty"`
	Dimensions string `xml:",attr"`
	Text       string `xml:",chardata"`
}

func encode(grids []grid) []byte {
	text, _ := xml.MarshalIndent(document{Version: "2.0", Grids: grids}, "", " ") // These types never fail.
	return slices.Concat([]byte(xml.Header), text, []byte("\n"))
}

// Describe returns the XDMF file of a checkpoint, or nil if XDMF can express none of its arrays.
func Describe(step int, arrays []layout.Array) []byte {
	var fields, lists []*layout.Array
	for i := range arrays {
		switch a := &arrays[i]; {
		case !expressible(a):
		case a.Kind == layout.KindArray && (len(a.Shape) == 2 || len(a.Shape) == 3):
			fields = append(fields, a)
		case a.Kind == layout.KindRows:
			lists = append(lists, a)
		}
	}
	grids := append(meshes(fields), particles(lists)...)
	if len(grids) == 0 {
		return nil
	}
	seen := map[string]int{}
	for i := range grids {
		g := &grids[i]
		g.GridType, g.Time = "Uniform", &instant{step}
		seen[g.Name]++
		if n := seen[g.Name]; n > 1 {
			g.Name += fmt.Sprint("_", n)
		}
	}
	return encode(grids)
}

// meshes returns a grid for each shape, origin and spacing. A field without a Grid joins the first
// that has one and the same shape and axes, or else has cells of size 1.
func meshes(fields []*layout.Array) (grids []grid) {
	type placement struct{ shape, origin, spacing string }
	axesOf := func(a *layout.Array) string { return fmt.Sprintf("%v%q", a.Shape, a.Axes) }
	placed := map[string]placement{}
	for _, a := range slices.Backward(fields) {
		if len(a.Origin) > 0 && len(a.Axes) > 0 {
			placed[axesOf(a)] = placement{words(a.Shape), words(a.Origin), words(a.Spacing)}
		}
	}
	for p, group := range groupBy(fields, func(a *layout.Array) placement {
		if len(a.Origin) > 0 {
			return placement{words(a.Shape), words(a.Origin), words(a.Spacing)}
		}
		n := 2*len(a.Shape) - 1
		return cmp.Or(placed[axesOf(a)], placement{words(a.Shape), "0 0 0"[:n], "1 1 1"[:n]})
	}) {
		axes := len(group[0].Shape)
		numbers := func(text string) item { return item{"XML", "Float", 8, strconv.Itoa(axes), text} }
		grids = append(grids, grid{
			Name:       strings.ReplaceAll(p.shape, " ", "x"),
			Topology:   &topology{TopologyType: fmt.Sprint(axes, "DCoRectMesh"), Dimensions: p.shape},
			Geometry:   &geometry{"ORIGIN_" + "DXDYDZ"[:2*axes], []item{numbers(p.origin), numbers(p.spacing)}},
			Attributes: attributes(group),
		})
	}
	return grids
}

// groupBy yields the arrays that have each key, in the order of each key's first.
func groupBy[K comparable](arrays []*layout.Array, keyOf func(*layout.Array) K) iter.Seq2[K, []*layout.Array] {
	var keys []K
	groups := map[K][]*layout.Array{}
	for _, a := range arrays {
		key := keyOf(a)
		if groups[key] == nil {
			keys = append(keys, key)
		}
		groups[key] = append(groups[key], a)
	}
	return func(yield func(K, []*layout.Array) bool) {
		for _, key := range keys {
			if !yield(key, groups[key]) {
				return
			}
		}
	}
}

func attributes(arrays []*layout.Array) (list []attribute) {
	for _, a := range arrays {
		list = append(list, attribute{a.Name, attributeTypes[a.Type.Len], "Node", itemOf(a)})
	}
	return list
}

// attributeTypes has the lengths of the vectors that XDMF knows. A number has the length 0.
var attributeTypes = map[int]string{0: "Scalar", 2: "Vector", 3: "Vector", 6: "Tensor6", 9: "Tensor"}

// numberOf returns the type of a's numbers, and the shape of its dataset.
func numberOf(a *layout.Array) (*layout.Type, []int) {
	if a.Type.Class == layout.Vector {
		return a.Type.Elem, append(slices.Clone(a.Shape), a.Type.Len)
	}
	return a.Type, a.Shape
}

func itemOf(a *layout.Array) item {
	t, shape := numberOf(a)
	return item{"HDF", numberType(t), t.Size, words(shape), DataName + ":/" + a.Name}
}

func words[T int | float64](numbers []T) string { return strings.Trim(fmt.Sprint(numbers), "[]") }

// expressible reports whether XDMF can refer to a. Its readers split a reference at a colon, and trim it.
func expressible(a *layout.Array) bool {
	t, _ := numberOf(a)
	return a.Part == layout.PartData && a.Len() > 0 && !a.Sparse && numberType(t) != "" && attributeTypes[a.Type.Len] != "" &&
		plain(a.Name) && !strings.HasSuffix(a.Name, " ")
}

func plain(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return r == ':' || !unicode.IsPrint(r) })
}

func numberType(t *layout.Type) string {
	switch {
	case t.Class == layout.Float:
		return "Float"
	case t.Class == layout.Int && t.Size == 1:
		return "Char"
	case t.Class == layout.Uint && t.Size == 1:
		return "UChar"
	case t.Class == layout.Int:
		return "Int"
	case t.Class == layout.Uint && t.Size < 8:
		return "UInt"
	}
	return ""
}
