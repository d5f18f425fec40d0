package elem

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/ckpt-go/ckpt/layout"
)

// FuzzElements gives the kernels, which skip bounds checks, any two types that a
// manifest may hold.
func FuzzElements(f *testing.F) {
	const (
		wide   = `{"fields":[{"name":"A","offset":0,"type":{"elem":"float64","len":2}},{"name":"B","offset":16,"type":"int32"}],"size":24}`
		narrow = `{"fields":[{"name":"B","offset":1,"type":"uint8"},{"name":"A","offset":3,"type":{"elem":"float32","len":2}}],"size":11}`
	)
	f.Add(wide, narrow, byte(3))
	f.Add(narrow, wide, byte(1))
	f.Add(`{"elem":{"elem":"complex128","len":3},"len":2}`, `{"elem":{"elem":"complex64","len":3},"len":2}`, byte(7))
	f.Fuzz(func(t *testing.T, dstJSON, srcJSON string, count byte) {
		var dst, src layout.Type
		if json.Unmarshal([]byte(dstJSON), &dst) != nil || json.Unmarshal([]byte(srcJSON), &src) != nil {
			return
		}
		n := int(count % 8)
		data := bytes.Repeat([]byte{1}, n*src.Size)
		ClearPadding(&src, data)
		if FirstNonFinite(&src, data) >= 0 || src.Size%Word(&src) != 0 {
			t.Fatalf("%v: finite data is refused, or a word of %d does not fit", &src, Word(&src))
		}
		within := func(size int, write func(dst []byte)) {
			fence := bytes.Repeat([]byte{0xee}, 64)
			out := append(make([]byte, n*size), fence...)
			write(out[:n*size])
			if !bytes.HasSuffix(out, fence) {
				t.Fatalf("converting %v wrote past the end", &src)
			}
		}
		if c, err := between(&dst, &src); c != nil && err == nil {
			within(dst.Size, func(out []byte) { c.Convert(out, data) })
		}
		if single, err := Single(&src); err == nil {
			within(single.Size, func(out []byte) {
				if err := NewNarrower(&src).Narrow(out, data); err != nil {
					t.Fatal(err)
				}
			})
		}
	})
}
