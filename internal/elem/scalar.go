package elem

import (
	"encoding/binary"
	"math"

	"github.com/ckpt-go/ckpt/layout"
)

// Scalar returns a stored number or boolean as a bool, an int64, a uint64, or a float or complex number of its own width.
func Scalar(t *layout.Type, data []byte) any {
	var word [8]byte
	copy(word[:], data)
	bits := binary.LittleEndian.Uint64(word[:])
	switch {
	case t.Class == layout.Bool:
		return bits != 0
	case t.Class == layout.Uint:
		return bits
	case t.Class == layout.Int:
		unused := 64 - 8*t.Size
		return int64(bits) << unused >> unused
	case t.Class == layout.Float && t.Size == 4:
		return math.Float32frombits(uint32(bits))
	case t.Class == layout.Float:
		return math.Float64frombits(bits)
	case t.Size == 8:
		return complex(math.Float32frombits(uint32(bits)), math.Float32frombits(uint32(bits>>32)))
	default:
		return complex(math.Float64frombits(bits), math.Float64frombits(binary.LittleEndian.Uint64(data[8:])))
	}
}
