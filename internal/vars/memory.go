package vars

import (
	"fmt"

	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/layout"
)

// Memory holds the elements of a variable on one rank. The copying methods are
// told which box of the global array the memory holds, with its halo; the view
// lies within that box, and may be empty. One goroutine calls them at a time.
//
// [Host] memory is saved and restored in place. Any other kind is saved a few
// megabytes at a time, and restored through a copy in host memory.
type Memory interface {
	// Size returns the bytes of all the elements.
	Size() int
	// CopyOut fills dst with the cells of dst.Box.
	CopyOut(dst grid.View, held layout.Box) error
	// CopyIn sets the cells of src.Box from src.
	CopyIn(src grid.View, held layout.Box) error
}

// Host is [Memory] that the process can address, with the elements in row-major
// order and no gaps between them.
type Host []byte

// Size implements [Memory].
func (h Host) Size() int { return len(h) }

// CopyOut implements [Memory].
func (h Host) CopyOut(dst grid.View, held layout.Box) error {
	grid.Copy(dst, grid.View{Data: h, Box: held, Elem: dst.Elem}, dst.Box)
	return nil
}

// CopyIn implements [Memory].
func (h Host) CopyIn(src grid.View, held layout.Box) error {
	grid.Copy(grid.View{Data: h, Box: held, Elem: src.Elem}, src, src.Box)
	return nil
}

// A Rememberer is a [List], [BlockSet] or [Codec] that a read may point at new
// memory, and that can be pointed back. Implementing it is optional. Without it,
// undoing a read brings back the same contents, perhaps at other addresses.
type Rememberer interface {
	// Remember notes where the contents lie, but does not copy them.
	Remember() (revert func())
}

// remember calls Remember if holder has that method.
func remember(holder any) (revert func()) {
	if r, ok := holder.(Rememberer); ok {
		return r.Remember()
	}
	return func() {}
}

// A region is the cells of some memory that are saved or restored.
type region struct {
	memory Memory
	box    layout.Box
	held   layout.Box // all that the memory holds: the box and its halo
	size   int        // of an element
}

// listRegion returns all of m as the elements of a list from first on.
func listRegion(m Memory, first, size int) region {
	span := grid.Span(first, first+m.Size()/size)
	return region{memory: m, box: span, held: span, size: size}
}

// inPlace returns the memory itself, if the process can address it.
func (r region) inPlace() (_ grid.View, ok bool) {
	host, ok := r.memory.(Host)
	return grid.View{Data: host, Box: r.held, Elem: r.size}, ok
}

// newBuffer returns zeroed host memory for the region's box.
func (r region) newBuffer() grid.View {
	return grid.View{Data: make([]byte, r.box.Len()*r.size), Box: r.box, Elem: r.size}
}

// backUp copies the region's contents, and returns the function that puts them back.
func (r region) backUp() (undo func() error, _ error) {
	old := r.newBuffer()
	return func() error { return r.memory.CopyIn(old, r.held) }, r.memory.CopyOut(old, r.held)
}

// countElements returns how many elements of the given size m holds.
func countElements(m Memory, size int) (int, error) {
	if m.Size()%size != 0 {
		return 0, fmt.Errorf("its %d bytes are not a whole number of elements of %d", m.Size(), size)
	}
	return m.Size() / size, nil
}
