// Package foreign reads the files of other programs as if they were checkpoints. A [File]
// knows one format. This package adds what all formats share: records, netCDF's conventions
// for packed and missing numbers, and the agreement between ranks.
package foreign

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/layout"
)

const (
	// ReadSize is the most bytes in one read, unless the format cannot read less.
	ReadSize = 8 << 20
	// MaxText is the most bytes in a string.
	MaxText = 1 << 30
)

// These are causes of refusals that all formats have.
var (
	ErrAbsent    = errors.New("the file holds no dataset of that name")
	ErrDimension = fmt.Errorf("%w, only a dimension without a variable", ErrAbsent)
	ErrStrings   = errors.New("it holds strings, and only a single one can be read, as a Value")
	ErrLongText  = errors.New("its string exceeds the limit of 1 GiB")
)

// A File is open on one rank, and its methods are local. Each rank opens the file by itself,
// so a failure on one cannot strand the others inside a library. All but rank 0 only read.
type File interface {
	// List returns the names of the datasets, and the attributes of the file itself.
	List() ([]string, Attributes, error)
	// Inspect describes a dataset, or returns ErrAbsent.
	Inspect(name string) (*Dataset, error)
	// Read calls visit with the cells of box, a part at a time, in the dataset's Type. The
	// box may lack the last axes of the dataset, which then lie within its elements. The view
	// is valid during the call, which must not use the file. Onward says that the next read of
	// the dataset will go on along the first axis.
	Read(d *Dataset, box layout.Box, onward bool, visit func(grid.View)) error
	Close() error
}

// A Dataset describes an array or a string in a file. It travels between ranks as JSON.
type Dataset struct {
	Shape []int
	Axes  []string // the names of the axes, if all have one
	Attrs Attributes
	// Type is the narrowest that holds its elements, or nil if it is one string.
	Type *layout.Type
	Text []byte `json:"-"`
	// Tagged says that its bytes are an encoded Go value.
	Tagged bool
	// Vector says that its shape of [1] stands for a vector, and not for a single number.
	Vector bool
	// Written is the shape that the file holds, if that is less than Shape. The other cells
	// have the [Dataset.FillValue].
	Written []int
	// Unfilled says that the writer did not mark the cells that it never wrote.
	Unfilled bool
	// Refusal says why it cannot be read in full and without loss, if so.
	Refusal error `json:"-"`

	Path           string // where it lies in an HDF5 file
	Offset, Stride int    // where it starts in a classic netCDF file, and the bytes from one record to the next
}

// Attributes are those of a dataset or a file, by name.
type Attributes map[string]Attribute

// An Attribute is a text if it has no Type, and otherwise little-endian integers or floats.
type Attribute struct {
	Type *layout.Type
	Data []byte
}

// IsNumber reports whether t is an integer or a float.
func IsNumber(t *layout.Type) bool {
	return t != nil && (t.Class == layout.Int || t.Class == layout.Uint || t.Class == layout.Float)
}

// numbers returns each number as an int64, uint64, float32 or float64.
func (a Attribute) numbers() (list []any) {
	if a.Type == nil {
		return nil
	}
	for data := range slices.Chunk(a.Data, a.Type.Size) {
		list = append(list, elem.Scalar(a.Type, data))
	}
	return list
}

// String returns the text, or the numbers with spaces between them.
func (a Attribute) String() string {
	if a.Type == nil {
		return string(a.Data)
	}
	return strings.TrimSpace(fmt.Sprintln(a.numbers()...))
}
