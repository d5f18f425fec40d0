package value

import (
	"bytes"
	"encoding/gob"
	"math/rand/v2"
	"runtime"
	"testing"
	"unsafe"
)

type treeNode struct {
	Left, Right *treeNode
	Key         int64
	Mass        float64
}

// searchTree inserts random keys, so that neighbours in the tree lie far apart in memory.
func searchTree(nodes int) *treeNode {
	r := rand.New(rand.NewPCG(1, 2))
	var root *treeNode
	for range nodes {
		n, place := &treeNode{Key: r.Int64(), Mass: r.Float64()}, &root
		for *place != nil {
			if n.Key < (*place).Key {
				place = &(*place).Left
			} else {
				place = &(*place).Right
			}
		}
		*place = n
	}
	return root
}

// BenchmarkTree reports as memory all that an operation allocates, in multiples of the tree's size.
func BenchmarkTree(b *testing.B) {
	const nodes = 1_000_000
	tree := searchTree(nodes)
	var stored storedGraph
	var gobbed bytes.Buffer
	for _, c := range []struct {
		name string
		run  func() error
	}{
		{"save", func() error { stored = saveGraph(b, tree); return nil }},
		{"restore", func() error { return stored.restore(new(treeNode)) }},
		{"gob-save", func() error { gobbed = bytes.Buffer{}; return gob.NewEncoder(&gobbed).Encode(tree) }},
		{"gob-restore", func() error { return gob.NewDecoder(bytes.NewReader(gobbed.Bytes())).Decode(new(treeNode)) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			for b.Loop() {
				if err := c.run(); err != nil {
					b.Fatal(err)
				}
			}
			runtime.ReadMemStats(&after)
			b.ReportMetric(float64(after.TotalAlloc-before.TotalAlloc)/float64(b.N*nodes)/float64(unsafe.Sizeof(*tree)), "memory")
		})
	}
	b.Logf("the graph has %d bytes, and the gob %d", len(stored.data), gobbed.Len())
}
