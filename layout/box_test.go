package layout_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/layout"
)

func ExampleSplit() {
	for part := range 4 {
		fmt.Println(layout.Split([]int{10, 7}, 4, part))
	}
	// Output:
	// [0:5, 0:4]
	// [0:5, 4:7]
	// [5:10, 0:4]
	// [5:10, 4:7]
}

func TestSplitTilesTheShapeEvenly(t *testing.T) {
	for _, shape := range [][]int{{1}, {100}, {3, 1000}, {17, 16, 15}, {0, 4}} {
		for parts := 1; parts <= 64; parts++ {
			var measure grid.Measure
			var first []int
			for part := range parts {
				box := layout.Split(shape, parts, part)
				measure.Add(box)
				if part == 0 {
					first = box.Size
				}
				even := slices.EqualFunc(first, box.Size, func(a, b int) bool { return a == b || a == b+1 })
				if !box.Within(shape) || !even {
					t.Fatalf("part %d of %d of %v is %v", part, parts, shape, box)
				}
			}
			if !measure.Tiles(shape) || layout.Split(shape, parts, parts).Len() != 0 {
				t.Fatalf("%d parts do not tile %v", parts, shape)
			}
		}
	}
}
