package abft

import (
	"errors"
	"fmt"
)

// After either error, matched through errors.Is, the product must not be used.
var (
	// ErrCorrupt means that an error was detected and could not be corrected:
	// several rows of an operand have changed, or the product is wrong again
	// when it is recomputed.
	ErrCorrupt = errors.New("abft: corruption cannot be corrected")
	// ErrNotFinite means that an operand holds NaN or an infinity, or that the
	// product overflows. No checksum can vouch for such a product.
	ErrNotFinite = errors.New("abft: not finite")
)

var (
	errNil              = errors.New("abft: nil matrix or vector")
	errNoMatrix         = errors.New("abft: the Matrix does not come from NewMatrix")
	errOverlap          = errors.New("abft: the product shares memory with an operand that must stay as it is")
	errOperandNotFinite = fmt.Errorf("%w: an operand holds NaN or an infinity", ErrNotFinite)
)

// Repairs counts what a call has found wrong and put right. It is zero if the
// call has found nothing.
type Repairs struct {
	Product   int // elements of the product that were recomputed
	Operand   int // elements of an operand that got their bits back
	Checksums int // sets of checksums that were rebuilt
}

// Total returns the sum of the counts.
func (r Repairs) Total() int { return r.Product + r.Operand + r.Checksums }
