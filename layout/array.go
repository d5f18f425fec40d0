package layout

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// These are the limits of a checkpoint. A save refuses anything that exceeds them, and a reader
// treats a checkpoint that exceeds them as damaged.
const (
	MaxName   = 1024    // bytes in the name of a variable
	MaxAxes   = 16      // axes of an array
	MaxArrays = 1 << 20 // stored arrays
	MaxBytes  = 1 << 60 // bytes in one array
)

// A Kind says which of ckpt's constructors, such as Array or Rows, a variable was saved with.
type Kind string

// The kinds of variables.
const (
	KindArray  Kind = "array"
	KindRows   Kind = "rows"
	KindKeyed  Kind = "keyed"
	KindBlocks Kind = "blocks"
	KindValue  Kind = "value"
	KindLocal  Kind = "local"
)

// A Part is the role of a stored array within its variable.
type Part string

// These are the parts of a variable. Every variable has PartData. The other parts hold int64.
const (
	PartData    Part = ""
	PartEnds    Part = "ends"    // for each rank, the index at which its data ends
	PartKeys    Part = "keys"    // the id of each value, or the key of each block
	PartLengths Part = "lengths" // the length of each block
)

// An Array describes a stored array, which is typed, global and row-major. Each variable is stored
// as one Array for its data. Some kinds of variable have companion arrays too, with the same name
// and another [Part].
type Array struct {
	Name  string `json:"name"`
	Kind  Kind   `json:"kind"`
	Part  Part   `json:"part,omitempty"`
	Type  *Type  `json:"type"`
	Shape []int  `json:"shape"`
	// Sparse says that some cells may not be stored.
	Sparse bool `json:"sparse,omitempty"`
	// Rounded says that the program's float64 values were stored as float32.
	Rounded bool `json:"rounded,omitempty"`
	// Tolerance, unless it is 0, is the most by which a stored floating-point number may differ
	// from the program's. It is absolute, even if the program gave a share of the range.
	Tolerance float64 `json:"tolerance,omitempty"`
	// Quantum is the number to whose multiples they were rounded, or 0 if none was rounded.
	Quantum float64 `json:"quantum,omitempty"`
	// Form is the encoding of a Value or Local: plain, text, tagged or graph.
	Form string `json:"form,omitempty"`
	// Description is empty in a companion.
	Description
}

// Len returns the number of cells in a.
func (a *Array) Len() int { return Box{Size: a.Shape}.Len() }

// String describes a for messages, as in "array float64 [64 64]".
func (a *Array) String() string {
	s := fmt.Sprintf("%s %v", a.Kind, a.Type)
	if a.Shape != nil {
		s += fmt.Sprint(" ", a.Shape)
	}
	if a.Sparse {
		s += " sparse"
	}
	if a.Rounded {
		s += " rounded"
	}
	return s
}

// Check returns an error if a exceeds the limits of a checkpoint.
func (a *Array) Check() error {
	switch {
	case a.Name == "" || len(a.Name) > MaxName:
		return fmt.Errorf("a name has 1 to %d bytes, not %d", MaxName, len(a.Name))
	case !utf8.ValidString(a.Name) || strings.ContainsRune(a.Name, 0):
		return errors.New("a name is UTF-8 without NUL")
	case a.Type == nil:
		return errors.New("no element type")
	case !(a.Tolerance >= 0 && finite(a.Tolerance)) || !(a.Quantum >= 0 && finite(a.Quantum)):
		return fmt.Errorf("the tolerance %v or the quantum %v is out of range", a.Tolerance, a.Quantum)
	case len(a.Shape) < 1 || len(a.Shape) > MaxAxes:
		return fmt.Errorf("a shape has 1 to %d axes, not %d", MaxAxes, len(a.Shape))
	}
	bytes := a.Type.Size
	for _, n := range a.Shape {
		if n < 0 || n > MaxBytes/bytes {
			return fmt.Errorf("shape %v is negative or exceeds 2^60 bytes", a.Shape)
		}
		bytes *= max(n, 1)
	}
	return a.check(len(a.Shape))
}
