package h5

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/layout"
)

// With -race, the process runs the exit handlers of C, where libhdf5 crashes if it has not recovered.
func TestDescribeRecoversFromARefusal(t *testing.T) {
	wide := &layout.Type{Class: layout.Struct, Size: 1000} // its description exceeds HDF5's 64 KiB
	for i := range wide.Size {
		wide.Fields = append(wide.Fields, layout.Field{Name: fmt.Sprintf("%0100d", i), Offset: i, Type: elem.Byte})
	}
	describe := func(element *layout.Type) error {
		d := Dataset{Array: &layout.Array{Name: "u", Type: element, Shape: []int{1}}, Path: "u", Offset: DataStart}
		_, err := Describe(&format.Manifest{}, []Dataset{d}, DataStart+d.Bytes())
		return err
	}
	if err := describe(wide); err == nil || !strings.HasPrefix(err.Error(), `variable "u": libhdf5: `) {
		t.Errorf("got %v, want the library's reason and the variable", err)
	}
	narrower := &layout.Type{Class: layout.Struct, Size: 500, Fields: wide.Fields[:500]}
	if err := errors.Join(describe(elem.Float64), describe(narrower)); err != nil {
		t.Error(err)
	}
}

func BenchmarkDescribe(b *testing.B) {
	sets, end := make([]Dataset, 1000), int64(DataStart)
	for i := range sets {
		a := &layout.Array{Name: fmt.Sprint("v", i), Type: elem.Float64, Shape: []int{32, 8, 8}}
		sets[i] = Dataset{Array: a, Path: a.Name, Offset: end}
		end += sets[i].Bytes()
	}
	for b.Loop() {
		if _, err := Describe(&format.Manifest{}, sets, end); err != nil {
			b.Fatal(err)
		}
	}
}
