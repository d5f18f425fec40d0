package h5

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/value"
	"github.com/ckpt-go/ckpt/layout"
)

// A Dataset is a stored array of a checkpoint, and its place in an HDF5 file.
type Dataset struct {
	*layout.Array
	Path string
	// Offset is where the data lies, unless the dataset is chunked or empty.
	Offset int64
	// Tile, if not nil, is the shape of its chunks. Those not listed read as zeros.
	Tile   []int
	Chunks []Chunk
	// Filtered says that the chunks come from AppendFiltered.
	Filtered bool
}

// A Chunk is the place of a tile in the file.
type Chunk struct {
	Number int // in the dataset's tiling
	Offset int64
	Length int
}

// Bytes returns the size of all cells.
func (d *Dataset) Bytes() int64 { return int64(d.Len() * d.Type.Size) }

// Terminator returns how many zero bytes must follow the cells. A string has one, because netCDF 4.9.0
// would read on until it finds one.
func (d *Dataset) Terminator() int64 {
	if d.Scalar() && value.Form(d.Form) == value.Text {
		return 1
	}
	return 0
}

// Tiling returns how a chunked dataset is cut into its chunks.
func (d *Dataset) Tiling() grid.Tiling {
	return grid.Tiling{Region: layout.Whole(d.Shape), Tile: d.Tile}
}

// Scalar reports whether HDF5 sees one number, struct or string, which it
// cannot cut into chunks.
func (d *Dataset) Scalar() bool {
	return d.Kind == layout.KindValue && value.Form(d.Form) != value.Tagged
}

// maxRank is the most axes of a dataset.
const maxRank = 32

// unfolded returns the element type and the shape that HDF5 sees. The axes of an element that is a
// vector follow the array's own, since netCDF and XDMF cannot read a dataset of an array type.
func (d *Dataset) unfolded() (t *layout.Type, shape []int) {
	if !d.Scalar() {
		shape = slices.Clone(d.Shape)
	}
	for t = d.Type; t.Class == layout.Vector && len(shape) < maxRank; t = t.Elem {
		shape = append(shape, t.Len)
	}
	return t, shape
}

// Datasets names the datasets of arrays, in their order, and leaves their places
// to the caller. It fails if HDF5 cannot hold a name.
func Datasets(arrays []layout.Array) ([]Dataset, error) {
	groups, err := groupsOf(arrays)
	if err != nil {
		return nil, err
	}
	companions := ".ckpt"
	for groups[companions] != "" || slices.ContainsFunc(arrays, func(a layout.Array) bool { return a.Name == companions }) {
		companions += "_"
	}
	sets := make([]Dataset, len(arrays))
	for i := range arrays {
		a := &arrays[i]
		if member := groups[a.Name]; member != "" {
			return nil, fmt.Errorf("variables %q and %q: in HDF5, %[1]q cannot be both a dataset and a group", a.Name, member)
		}
		sets[i] = Dataset{Array: a, Path: a.Name}
		if a.Part != layout.PartData {
			sets[i].Path = companions + "/" + string(a.Part) + "/" + a.Name
		}
	}
	return sets, nil
}

// groupsOf maps each group that the names imply to a variable within it.
func groupsOf(arrays []layout.Array) (map[string]string, error) {
	groups := map[string]string{}
	for i := range arrays {
		path, end := arrays[i].Name, -1
		for part := range strings.SplitSeq(path, "/") {
			if part == "" || part == "." {
				return nil, fmt.Errorf(`variable %q: in HDF5, a name is a path whose parts are neither empty nor "."`, path)
			}
			end += 1 + len(part)
			if end < len(path) {
				groups[path[:end]] = path
			}
		}
	}
	return groups, nil
}
