package window

import (
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/value"
)

// shown has pointers to values, and the text of each.
var shown = map[any]string{
	&struct {
		Kind int8
		X    float64
	}{Kind: 1}: "{Kind: 1, X: 0}",
	new(int16(-2)):             "-2",
	new("a\n"):                 `"a\n"`,
	new(time.Unix(1, 2).UTC()): "1970-01-01T00:00:01.000000002Z",
	&struct {
		A []uint16
		M map[string]*uint16
	}{[]uint16{1, 2}, map[string]*uint16{"b": nil, "a": new(uint16(3))}}: `{A: [1, 2], M: {"a": 3, "b": nil}}`,
}

func encode(t testing.TB, ptr any) value.Encoded {
	t.Helper()
	e, err := value.Encode(ptr)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func TestFormatValue(t *testing.T) {
	for ptr, want := range shown {
		if got, err := formatValue(encode(t, ptr)); got != want || err != nil {
			t.Errorf("%T is shown as %s, %v; want %s", ptr, got, err, want)
		}
	}
}

func FuzzFormatValue(f *testing.F) {
	for ptr := range shown {
		f.Add(encode(f, ptr).Data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if text, err := formatValue(value.Encoded{Form: value.Tagged, Data: data}); (text == "") != (err != nil) {
			t.Fatalf("got %q and %v", text, err)
		}
	})
}
