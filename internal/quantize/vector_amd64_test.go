//go:build !purego

package quantize

import (
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"github.com/ckpt-go/ckpt/internal/elem"
)

func checkPortable[F float](t *rapid.T) {
	numbers, bound := drawNumbers[F](t)
	tol := Tolerance{bound, rapid.Bool().Draw(t, "relative")}
	results := func() []any {
		rounded, bound, quantum := saved(tol, numbers)
		found, multiples := convert(t, rounded, max(quantum, minQuantum))
		return []any{elem.Bytes(rounded), bound, quantum, found, multiples}
	}
	got := results()
	useAVX2 = false
	defer func() { useAVX2 = true }()
	if want := results(); !reflect.DeepEqual(got, want) {
		t.Fatal("the vector code and the portable code disagree")
	}
}

func TestVectorKernelsMatchPortable(t *testing.T) {
	if !useAVX2 {
		t.Skip("the processor lacks AVX2")
	}
	t.Run("float32", rapid.MakeCheck(checkPortable[float32]))
	t.Run("float64", rapid.MakeCheck(checkPortable[float64]))
}
