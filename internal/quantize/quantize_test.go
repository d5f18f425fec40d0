package quantize

import (
	"bytes"
	"math"
	"math/big"
	"math/cmplx"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/layout"
)

func typeOf[T any]() *layout.Type { return elem.Of(reflect.TypeFor[T]()).Type }

// saved returns what a save makes of some elements, of which each rank has a part.
func saved[T any](tol Tolerance, parts ...[]T) (rounded []T, bound, quantum float64) {
	t := typeOf[T]()
	var all []int64
	for _, part := range parts {
		s := NewSurvey(t, tol)
		s.Add(elem.Bytes(part))
		words := s.Append(nil)
		for i := range all {
			words[i] = max(words[i], all[i])
		}
		all = words
	}
	bound, quantum = tol.Resolve(t, ReadExtent(all))
	rounded = slices.Concat(parts...)
	if quantum > 0 {
		NewRounder(t, bound, quantum).Round(elem.Bytes(rounded), elem.Bytes(slices.Concat(parts...)))
	}
	return rounded, bound, quantum
}

func same[T any](a, b []T) bool { return bytes.Equal(elem.Bytes(a), elem.Bytes(b)) }

// drawNumbers draws a bound, and numbers that are hard for it: halfway between multiples, near powers
// of two, near the limits of rounding and of their type, and any bits at all.
func drawNumbers[F float](t *rapid.T) (numbers []F, bound float64) {
	exponent := rapid.OneOf(rapid.IntRange(-40, 10), rapid.IntRange(-160, -110), rapid.IntRange(55, 135), rapid.IntRange(-1074, 1022))
	bound = math.Ldexp(rapid.OneOf(rapid.Just(1.0), rapid.Float64Range(1, 2)).Draw(t, "fraction"), exponent.Draw(t, "exponent"))
	rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 1))
	quantum := quantumFor(bound)
	numbers = make([]F, rapid.IntRange(1, 3000).Draw(t, "count"))
	for i := range numbers {
		scale := math.Ldexp(float64(1-2*rng.IntN(2)), rng.IntN(56)-2)
		numbers[i] = F([]float64{
			rng.Float64() * scale * bound, (math.Round(rng.Float64()*scale) + 0.5) * quantum, scale * quantum,
			math.Ldexp(scale, math.Ilogb(bound)) + rng.NormFloat64()*bound, Fill - rng.NormFloat64()*bound,
			[]float64{0, math.Copysign(0, -1), math.Inf(1), math.NaN(), Fill, -1e34, 9.96921e36}[rng.IntN(7)],
		}[rng.IntN(6)])
		switch bits := elem.Bytes(numbers[i : i+1]); rng.IntN(8) {
		case 0:
			for k := range bits {
				bits[k] = byte(rng.Uint32())
			}
		case 1:
			bits[0] += byte(rng.IntN(5) - 2)
		}
	}
	return numbers, bound
}

func checkGuarantee[F float](t *rapid.T) {
	numbers, bound := drawNumbers[F](t)
	got, _, quantum := saved(Tolerance{Bound: bound}, numbers)
	for i, x := range numbers {
		if x == 0 || !(math.Abs(float64(x)) < Fill) {
			if !same(got[i:i+1], numbers[i:i+1]) {
				t.Fatalf("%v became %v", x, got[i])
			}
			continue
		}
		exact := new(big.Rat).Sub(new(big.Rat).SetFloat64(float64(x)), new(big.Rat).SetFloat64(float64(got[i])))
		if math.Abs(float64(x-got[i])) > bound || exact.Abs(exact).Cmp(new(big.Rat).SetFloat64(bound)) > 0 {
			t.Fatalf("%v became %v under the bound %v", x, got[i], bound)
		}
	}
	cut := rapid.IntRange(0, len(numbers)).Draw(t, "cut")
	if other, _, q := saved(Tolerance{Bound: bound}, numbers[:cut], numbers[cut:]); !same(other, got) || q != quantum {
		t.Fatal("two ranks round otherwise than one")
	}
	if again, _, _ := saved(Tolerance{Bound: bound}, got[:cut], got[cut:]); !same(again, got) {
		t.Fatal("a second save changed the numbers")
	}
}

func TestGuarantee(t *testing.T) {
	t.Run("float32", rapid.MakeCheck(checkGuarantee[float32]))
	t.Run("float64", rapid.MakeCheck(checkGuarantee[float64]))
}

// Rounding is least stable where a quantum is only a few units in the last place.
func TestEveryFloat32NearAPowerOfTwoRoundsOnce(t *testing.T) {
	numbers := make([]float32, 1<<12)
	for i := range numbers {
		numbers[i] = math.Float32frombits(math.Float32bits(256) + uint32(i-len(numbers)/2))
	}
	numbers[0] = 1e-9 // so that the grain is fine
	for bound := 0x1p-18; bound < 0x1p-10; bound *= 1.01 {
		got, _, _ := saved(Tolerance{Bound: bound}, numbers)
		got[0] = numbers[0]
		if again, _, _ := saved(Tolerance{Bound: bound}, got); !same(again[1:], got[1:]) {
			t.Fatalf("a second save changed the numbers under the bound %v", bound)
		}
	}
}

// Near the precision of float32, the quantum depends on the magnitude, which rounding must not tip.
func TestFloat32NearItsPrecisionLandsOnTheGrid(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tol := Tolerance{Bound: math.Ldexp(1+float64(rapid.IntRange(0, 999).Draw(t, "fraction"))/1000, -13)}
		top := min(safeMagnitude(elem.Float32, tol.Bound), 512) * rapid.SampledFrom([]float64{1, 1, -1, 1.5, -3}).Draw(t, "factor")
		last := math.Float32bits(float32(top)) + uint32(rapid.IntRange(-40, 40).Draw(t, "steps"))
		numbers := slices.Repeat([]float32{1e-9, 0.3}, 2000) // more than a survey takes at once
		for i := range uint32(200) {
			numbers = append(numbers, math.Float32frombits(last-i))
		}
		got, _, quantum := saved(tol, numbers)
		for _, y := range got {
			if _, ok := NewGrid(quantum).Multiple(uint64(math.Float32bits(y)), 4); !ok && math.Abs(float64(y)) < 0x1p22*quantum {
				t.Fatalf("%v is no multiple of %v", y, quantum)
			}
		}
		cut := rapid.IntRange(0, len(numbers)).Draw(t, "cut")
		if other, _, _ := saved(tol, numbers[:cut], numbers[cut:]); !same(other, got) {
			t.Fatal("two ranks round otherwise than one")
		}
		if again, _, _ := saved(tol, got); !same(again, got) {
			t.Fatal("a second save changed the numbers")
		}
	})
}

func TestTheBoundIsUsed(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		numbers, bound := make([]float64, 100), math.Exp(-20*rng.Float64())
		for i := range numbers {
			numbers[i] = rng.NormFloat64()
		}
		got, _, quantum := saved(Tolerance{Bound: bound}, numbers)
		if quantum < 1.93*bound || slices.ContainsFunc(got, func(y float64) bool { return math.Mod(y, quantum) != 0 }) {
			t.Fatalf("the bound %v gave the quantum %v, and %v", bound, quantum, got)
		}
	}
}

func TestComplexNumbersKeepTheBoundInThePlane(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	numbers := make([]complex128, 5000)
	for i := range numbers {
		numbers[i] = complex(rng.NormFloat64(), rng.NormFloat64())
	}
	got, _, _ := saved(Tolerance{Bound: 1e-3}, numbers)
	worst := 0.0
	for i, z := range numbers {
		worst = max(worst, cmplx.Abs(z-got[i]))
	}
	if worst > 1e-3 || worst < 0.9e-3 {
		t.Errorf("the largest error is %v", worst)
	}
}

func TestOnlyFloatsOfAStructChange(t *testing.T) {
	type part struct {
		Kind int16
		Mass float32
	}
	type body struct {
		ID    int64
		X     [2]float64
		Z     complex128
		Parts [2]part
		None  [0]float64
		Spin  float32
	}
	if got, want := Runs(typeOf[body]()), []Run{{8, 8, 4}, {44, 4, 1}, {52, 4, 2}}; !slices.Equal(got, want) {
		t.Errorf("got the runs %v, want %v", got, want)
	}
	id := int64(math.Float64bits(1.3))
	got, _, _ := saved(Tolerance{Bound: 0.708}, []body{{ID: id, X: [2]float64{1.1, -2.2}, Z: 0.3 + 3.3i, Parts: [2]part{{7, 4.4}, {-1, 5.9}}, Spin: 6.1}, {}})
	if want := (body{ID: id, X: [2]float64{1, -2}, Z: 3i, Parts: [2]part{{7, 4}, {-1, 6}}, Spin: 6}); got[0] != want {
		t.Errorf("got %v, want %v", got[0], want)
	}
}

func TestRangeLeavesOutWhatIsNoData(t *testing.T) {
	junk := slices.Repeat([]float32{float32(math.NaN()), -1e34, Fill, float32(math.Inf(1))}, 10)
	_, bound, _ := saved(Tolerance{0.125, true}, junk, slices.Concat([]float32{-7, -3.3}, junk), nil, append(slices.Clone(junk), 9))
	if bound != 2 {
		t.Errorf("got the bound %v, want an eighth of 16", bound)
	}
}

func TestWhatGainsNothingStaysExact(t *testing.T) {
	for name, numbers := range map[string][]float64{
		"no numbers": nil, "no data": {math.NaN(), 1e30}, "no range": {1.2345, math.NaN(), 1.2345, -1e34},
		"whole numbers": {1, 2, -77, 301}, "quarters": {0.25, 0.5, 99.75},
	} {
		for _, tol := range []Tolerance{{1e-2, false}, {1e-4, true}} {
			if got, _, _ := saved(tol, numbers); !same(got, numbers) {
				t.Errorf("%s: got %v with %v", name, got, &tol)
			}
		}
	}
}

func TestAConstantOfSeveralNumbersStaysExact(t *testing.T) {
	z, land := complex(math.Pi, 2.1), complex(-1e34, math.NaN())
	if got, _, _ := saved(Tolerance{Bound: 0.01}, []complex128{land, z}, nil, []complex128{z, z}); !same(got, []complex128{land, z, z, z}) {
		t.Errorf("got %v", got)
	}
	if got, _, _ := saved(Tolerance{Bound: 0.01}, []complex128{z, z}, []complex128{-z}); got[0] == z {
		t.Error("ranks with different constants were taken for one")
	}
}

func TestAnAbsoluteToleranceNeedsFewNumbers(t *testing.T) {
	for _, relative := range []bool{false, true} {
		s := NewSurvey(elem.Float64, Tolerance{1e-3, relative})
		s.Add(elem.Bytes([]float64{0.1, 0.7}))
		if s.Done() == relative {
			t.Errorf("relative: %v, done: %v", relative, s.Done())
		}
	}
}

func TestCheck(t *testing.T) {
	for _, bound := range []float64{0, -1, math.NaN(), math.Inf(1)} {
		if (Tolerance{Bound: bound}).Check(elem.Float64) == nil {
			t.Errorf("accepted the bound %v", bound)
		}
	}
	if tol := (Tolerance{Bound: 1}); tol.Check(elem.Int64) == nil || tol.Check(typeOf[[3]complex64]()) != nil {
		t.Error("a tolerance is for floating-point numbers, and only for them")
	}
}

// convert returns the bitmap and the multiples of some numbers, and checks that those stand for them.
func convert[F float](t *rapid.T, numbers []F, quantum float64) (found []byte, multiples []int32) {
	g, data := NewGrid(quantum), elem.Bytes(numbers)
	width, back := len(data)/len(numbers), make([]F, len(numbers))
	found, multiples = bytes.Repeat([]byte{0xff}, (len(numbers)+7)/8), make([]int32, len(numbers))
	g.Multiples(multiples, found, data, width)
	g.Numbers(elem.Bytes(back), multiples, width)
	for i := range numbers {
		bits := make([]uint64, 1)
		copy(elem.Bytes(bits), data[i*width:][:width])
		k, ok := g.Multiple(bits[0], width)
		if want := ok && k == int64(int32(k)); want != (found[i/8]>>(i%8)&1 == 1) {
			t.Fatalf("%v is %d quanta (%v), but the bitmap says otherwise", numbers[i], k, ok)
		} else if !want {
			multiples[i] = 0
		} else if !same(back[i:i+1], numbers[i:i+1]) {
			t.Fatalf("%v came back as %v", numbers[i], back[i])
		}
	}
	return found, multiples
}

func checkMultiples[F float](t *rapid.T) {
	numbers, bound := drawNumbers[F](t)
	if rounded, _, quantum := saved(Tolerance{Bound: bound}, numbers); quantum > 0 {
		convert(t, append(rounded, numbers...), quantum)
	}
}

func TestMultiplesStandForTheirNumbers(t *testing.T) {
	t.Run("float32", rapid.MakeCheck(checkMultiples[float32]))
	t.Run("float64", rapid.MakeCheck(checkMultiples[float64]))
}
