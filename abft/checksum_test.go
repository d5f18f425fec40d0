package abft

import (
	"errors"
	"math/rand/v2"
	"testing"
	"unsafe"

	"gonum.org/v1/gonum/mat"

	"github.com/ckpt-go/ckpt/abft/internal/sample"
)

// checksums returns each word that m keeps about its matrix.
func checksums(m *Matrix) (words []*uint64) {
	add := func(x []float64) {
		for i := range x {
			words = append(words, (*uint64)(unsafe.Pointer(&x[i])))
		}
	}
	words = append(words, &m.parity.xorHash)
	add(m.parity.xor)
	for i := range m.parity.hashes {
		words = append(words, &m.parity.hashes[i])
	}
	for i := range m.panels {
		add(m.panels[i].data)
		words = append(words, &m.panels[i].hash, &m.panels[i].weightsHash)
	}
	return words
}

// Each bit of each checksum is flipped: alone, with an error in the product, and with one in the matrix.
func TestFlipsInTheChecksums(t *testing.T) {
	original, b := sample.Normal.Operands(rand.New(rand.NewPCG(1, 0)), 5, 4, 1)
	x := b.ColView(0)
	var want mat.VecDense
	want.MulVec(original, x)
	first, _ := NewMatrix(original)

	for word := range checksums(first) {
		for bit := range 64 {
			for _, also := range []string{"nothing", "product", "matrix"} {
				a, y := mat.DenseCopyOf(original), mat.VecDenseCopyOf(&want)
				m, _ := NewMatrix(a)
				*checksums(m)[word] ^= 1 << bit
				wantDone := Repairs{Checksums: 1}
				switch also {
				case "product":
					y.SetVec(2, -y.AtVec(2))
					wantDone.Product++
				case "matrix":
					a.Set(2, 1, -a.At(2, 1))
					y.MulVec(a, x)
					wantDone.Operand++
					wantDone.Product++
				}

				done, err := m.VerifyVec(y, x)
				later, laterErr := m.Scrub()
				done = Repairs{done.Product, done.Operand + later.Operand, done.Checksums + later.Checksums}
				err = errors.Join(err, laterErr)
				if inParity := 1 <= word && word <= 4+5; also == "matrix" && inParity && errors.Is(err, ErrCorrupt) {
					continue // This is beyond repair, and was reported.
				}
				if err != nil || done != wantDone || !mat.Equal(y, &want) || !mat.Equal(a, original) {
					t.Fatalf("bit %d of word %d, and %s: repairs %+v and error %v, want %+v", bit, word, also, done, err, wantDone)
				}
			}
		}
	}
}

// A checksum that went wrong before it was hashed must not be blamed on the product.
func TestChecksumThatWasAlwaysWrong(t *testing.T) {
	a, b := sample.Normal.Operands(rand.New(rand.NewPCG(1, 0)), 5, 4, 1)
	m, _ := NewMatrix(a)
	p := &m.panels[0]
	p.sloped[2]++
	p.hash = hash(p.data)
	for _, want := range []Repairs{{Checksums: 1}, {}} {
		if done, err := m.MulVec(&mat.VecDense{}, b.ColView(0)); done != want || err != nil {
			t.Errorf("repairs %+v and error %v, want %+v", done, err, want)
		}
	}
}
