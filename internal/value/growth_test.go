package value

import (
	"bytes"
	"maps"
	"runtime"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func allocated(body func()) float64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	body()
	runtime.ReadMemStats(&after)
	return float64(after.TotalAlloc - before.TotalAlloc)
}

// mapCosts returns what it allocates to encode a map and to decode it, as multiples of the
// bytes in its keys and values. The second includes the new map.
func mapCosts(t testing.TB, entries int) (encoding, decoding float64) {
	src := make(map[int64]float64, entries)
	for i := range entries {
		src[int64(i)*7919] = float64(i)
	}
	var e Encoded
	var dst map[int64]float64
	var err error
	encoding = allocated(func() { e = encode(t, &src) })
	decoding = allocated(func() { err = Decode(&dst, e) })
	if err != nil || !maps.Equal(dst, src) {
		t.Fatalf("the map came back with other entries, or with the error %v", err)
	}
	return encoding / float64(16*entries), decoding / float64(16*entries)
}

func TestLargeMapTakesLittleMemory(t *testing.T) {
	if encoding, decoding := mapCosts(t, 50_000); encoding > 5 || decoding > 3 {
		t.Errorf("encoding allocates %.1f times the map's bytes, and decoding %.1f times", encoding, decoding)
	}
}

func TestEntriesAreInTheOrderOfTheirBytes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOfN(rapid.RuneFrom([]rune("\x00a")), 0, 8, -1)
		m := rapid.MapOf(text, text).Draw(t, "map")
		var entries [][]byte
		for key, value := range m {
			entries = append(entries, appendSized(append(appendSized([]byte{byte(TagString)}, key), byte(TagString)), value))
		}
		slices.SortFunc(entries, bytes.Compare)
		if got := encode(t, &m).Data; !bytes.HasSuffix(got, slices.Concat(entries...)) {
			t.Fatalf("got %q, want the entries %q", got, entries)
		}
	})
}

func TestSkippedFieldsInListsAndMapsSurvive(t *testing.T) {
	type item struct {
		N     int
		Cache int `ckpt:"-"`
	}
	type both struct {
		List []item
		Map  map[int]item
	}
	dst := both{[]item{{1, 7}}, map[int]item{0: {2, 8}}}
	restore(t, &dst, &both{[]item{{N: 3}}, map[int]item{0: {N: 4}}})
	if dst.List[0] != (item{3, 7}) || dst.Map[0] != (item{4, 8}) {
		t.Errorf("got %+v", dst)
	}
}
