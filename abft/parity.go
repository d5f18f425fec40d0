package abft

import (
	"crypto/subtle"
	"fmt"
	"math"

	"github.com/zeebo/xxh3"
)

// A parity guards the bits of an operand. Sums of floating-point numbers could
// tell that an element has changed, but could not bring it back exactly. Here a
// hash finds the damaged row, the other rows rebuild it, and the hash confirms it.
type parity struct {
	of      view
	hashes  []uint64  // of each stored row
	xor     []float64 // of all stored rows
	xorHash uint64
}

func newParity(v view) *parity {
	p := &parity{of: v, hashes: make([]uint64, v.raw.Rows), xor: make([]float64, v.raw.Cols)}
	for i := range p.hashes {
		p.hashes[i] = hash(v.stored(i))
		xorInto(p.xor, v.stored(i))
	}
	p.xorHash = hash(p.xor)
	return p
}

// scrub repairs any damage within one row, or to p itself. If it fails, it has changed nothing.
func (p *parity) scrub(done *Repairs) error {
	now := newParity(p.of)
	damaged := -1
	for i := range p.hashes {
		if now.hashes[i] == p.hashes[i] {
			continue
		}
		if damaged >= 0 {
			return fmt.Errorf("%w: stored rows %d and %d of an operand have both changed", ErrCorrupt, damaged, i)
		}
		damaged = i
	}
	if damaged >= 0 && now.xorHash != p.xorHash {
		if err := p.rebuild(damaged, now.xor, done); err != nil {
			return err
		}
		return p.scrub(done) // Only xorHash can still be wrong.
	}
	// Damage to the operand would have changed both kinds of hash.
	if damaged >= 0 || now.xorHash != p.xorHash || now.xorHash != hash(p.xor) {
		*p = *now
		done.Checksums++
	}
	return nil
}

// rebuild restores row i, given the xor of all rows as they are now, which it overwrites.
func (p *parity) rebuild(i int, xor []float64, done *Repairs) error {
	row := p.of.stored(i)
	xorInto(xor, p.xor)
	xorInto(xor, row)
	if hash(xor) != p.hashes[i] {
		return fmt.Errorf("%w: stored row %d of an operand has changed, and so have its checksums", ErrCorrupt, i)
	}
	for j, v := range xor {
		if math.Float64bits(v) != math.Float64bits(row[j]) {
			row[j] = v
			done.Operand++
		}
	}
	return nil
}

func hash(x []float64) uint64 { return xxh3.Hash(bytesOf(x)) }

func xorInto(dst, x []float64) { subtle.XORBytes(bytesOf(dst), bytesOf(dst), bytesOf(x)) }
