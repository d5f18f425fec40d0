package nodelocal

import (
	"fmt"
	"slices"
	"testing"

	"github.com/ckpt-go/ckpt/internal/format"
)

func TestSetsKeepDomainsApartForAnyNodeCount(t *testing.T) {
	for _, name := range []string{"partner", "xor", "rs:2", "rs:5"} {
		scheme, _ := ParseScheme(name)
		for nodes := 1; nodes <= 70; nodes++ {
			for _, rack := range []int{1, 3} {
				domains := make([]string, nodes)
				for i := range domains {
					domains[i] = fmt.Sprint(i / rack)
				}
				sets, err := scheme.Sets(domains, 8)
				if possible := nodes >= min(rack, nodes)*(scheme.Parity+1); possible != (err == nil) {
					t.Fatalf("%s on %d nodes in racks of %d: %v", name, nodes, rack, err)
				}
				if err == nil {
					checkSets(t, name, scheme, sets, domains)
				}
			}
		}
	}
}

func checkSets(t *testing.T, name string, scheme Scheme, sets [][]int, domains []string) {
	t.Helper()
	const size = 1 << 24
	m := &format.Manifest{Files: slices.Repeat([]format.File{{Size: size}}, len(domains)), Local: &format.Local{Scheme: name, Sets: sets}}
	g, err := newGeometry(m)
	if err != nil || len(slices.Concat(sets...)) != len(domains) {
		t.Fatalf("%s: the sets %v do not divide %d nodes: %v", name, sets, len(domains), err)
	}
	for _, set := range sets {
		seen := map[string]bool{}
		for _, node := range set {
			theory := int64(size * scheme.Parity / (scheme.width(len(set)) - scheme.Parity))
			if parity := g.sizes[parityOf(node)]; seen[domains[node]] || parity < theory || parity > theory+64 {
				t.Fatalf("%s: node %d of %v shares a domain, or has %d bytes of parity for %d", name, node, set, parity, theory)
			}
			seen[domains[node]] = true
		}
	}
}
