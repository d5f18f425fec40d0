package xdmf

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/ckpt-go/ckpt/layout"
)

var positionNames = []string{"x", "r", "xyz", "pos", "position", "positions", "coords", "coordinates"}

// particles returns a cloud of points for each set of lists that has positions. The lists of a set
// have the same group, length and name of the axis.
func particles(lists []*layout.Array) (grids []grid) {
	for _, set := range groupBy(lists, func(a *layout.Array) string { return fmt.Sprintf("%q%v%q", path.Dir(a.Name), a.Shape, a.Axes) }) {
		if g, name := positions(set); g != nil {
			grids = append(grids, grid{
				Name:       name,
				Topology:   &topology{"Polyvertex", strconv.Itoa(set[0].Len()), 1},
				Geometry:   g,
				Attributes: attributes(set),
			})
		}
	}
	return grids
}

// positions finds the list that places a set's points, and returns its name too. It never guesses
// from the type alone, by which velocities would pass for positions.
func positions(set []*layout.Array) (_ *geometry, name string) {
	base := func(a *layout.Array) string { return strings.ToLower(path.Base(a.Name)) }
	for _, chosen := range []func(*layout.Array) bool{
		func(a *layout.Array) bool { return a.Attrs["role"] == "position" },
		func(a *layout.Array) bool { return slices.Contains(positionNames, base(a)) },
	} {
		for _, a := range set {
			if n := a.Type.Len; (n == 2 || n == 3) && chosen(a) {
				return &geometry{"XYZ"[:n], []item{itemOf(a)}}, a.Name
			}
		}
	}
	g := &geometry{GeometryType: "X_Y_Z"}
	for _, axis := range []string{"z", "y", "x"} {
		i := slices.IndexFunc(set, func(a *layout.Array) bool { return a.Type.Len == 0 && base(a) == axis })
		if i < 0 {
			return nil, ""
		}
		g.Items, name = slices.Insert(g.Items, 0, itemOf(set[i])), set[i].Name
	}
	return g, name
}
