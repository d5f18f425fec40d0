package value

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// A vertex has a field for each way in which values can refer to each other.
type vertex struct {
	id      int
	link    link
	weights [4]float64
	grid    [2][3]int16
	name    string
	next    *vertex
	peers   []*vertex
	run     []vertex
	number  *float64
	length  *meters
	window  []float64
	pair    *[2]float64
	row     []int16
	slot    **vertex
	table   table2
	set     map[*vertex]bool
	mixed   map[any]int
	held    any
	figure  figure
	nothing *struct{}
	blanks  []struct{}
	_       [0]*disc
	_       [0]cons
}

type (
	link struct {
		flag  bool
		other *link
	}
	meters float64
	table2 map[string]*vertex
	figure interface{ area() float64 }
	disc   struct {
		radius float64
		owner  *vertex
	}
	cons struct{ head, tail any }
)

func (d disc) area() float64 { return 3 * d.radius * d.radius }

// randomGraph returns a root that reaches a random part of some vertices, each in a random way.
func randomGraph(seed uint64) *vertex {
	r := rand.New(rand.NewPCG(seed, 1))
	root, block := new(vertex), make([]vertex, 1+r.IntN(80))
	all := []*vertex{root}
	for i := range block {
		all = append(all, &block[i])
	}
	for range r.IntN(20) {
		all = append(all, new(vertex))
	}
	numbers := make([]float64, 2+r.IntN(1<<r.IntN(12)))
	for i := range numbers {
		numbers[i] = r.NormFloat64()
	}
	pick := func() *vertex { return all[r.IntN(len(all))] }
	floats := func() []float64 { return [][]float64{numbers, pick().weights[:], {1, 2}}[r.IntN(3)] }
	var held func(depth int) any
	held = func(depth int) any {
		if depth > 0 && r.IntN(2) == 0 {
			return cons{held(depth - 1), held(depth - 1)}
		}
		return []any{nil, 7, "text", pick(), &pick().link, disc{2, pick()}, part(r, floats()), pick().held, pick().table, []any{pick(), 1.5}}[r.IntN(10)]
	}
	changes := []func(v *vertex){
		func(v *vertex) { v.name = strings.Repeat("ab", r.IntN(40)) },
		func(v *vertex) { v.link = link{true, &pick().link} },
		func(v *vertex) { v.next = pick() },
		func(v *vertex) { v.peers = append(part(r, pick().peers), pick()) },
		func(v *vertex) { v.peers = part(r, all) },
		func(v *vertex) { v.run = part(r, block) },
		func(v *vertex) { v.number = &floats()[r.IntN(2)] },
		func(v *vertex) { v.length = (*meters)(&floats()[r.IntN(2)]) },
		func(v *vertex) { v.window = part(r, floats()) },
		func(v *vertex) { f := floats(); v.pair = (*[2]float64)(f[r.IntN(len(f)-1):]) },
		func(v *vertex) { v.row = part(r, pick().grid[r.IntN(2)][:]) },
		func(v *vertex) { v.slot = []**vertex{&pick().next, &all[r.IntN(len(all))]}[r.IntN(2)] },
		func(v *vertex) { v.table = table2{"a": pick(), "b": pick(), "": nil} },
		func(v *vertex) { v.table = pick().table },
		func(v *vertex) { v.held = held(3) },
		func(v *vertex) { v.figure = []figure{disc{1, pick()}, &disc{}, pick().figure}[r.IntN(3)] },
		func(v *vertex) { v.nothing, v.blanks = new(struct{}), make([]struct{}, r.IntN(3), 5) },
	}
	for i, v := range all {
		v.id, v.weights[r.IntN(4)], v.grid[1][r.IntN(3)] = i, r.Float64(), int16(i)
	}
	for range r.IntN(6 * len(all)) {
		changes[r.IntN(len(changes))]([]*vertex{root, pick(), pick(), pick()}[r.IntN(4)])
	}
	if r.IntN(2) == 0 { // The order of such keys is settled only if something else leads to them.
		root.peers = all
		pick().set, root.mixed = map[*vertex]bool{pick(): true, pick(): false, pick(): true}, map[any]int{pick(): 1, 2: 2, "3": 3, cons{4, "4"}: 4}
	}
	return root
}

// part returns a random slice of s, with a random capacity.
func part[T any](r *rand.Rand, s []T) []T {
	low := r.IntN(len(s) + 1)
	high := low + r.IntN(len(s)-low+1)
	return s[low:high:[]int{high, cap(s), high + r.IntN(cap(s)-high+1)}[r.IntN(3)]]
}

func TestRandomGraphsKeepTheirSharing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seed := rapid.Uint64().Draw(t, "seed")
		src := randomGraph(seed)
		roundTrip(t, src)
		if !bytes.Equal(saveGraph(t, src).data, saveGraph(t, randomGraph(seed)).data) {
			t.Fatal("equal graphs have different encodings")
		}
		used := randomGraph(seed + uint64(rapid.IntRange(0, 1).Draw(t, "other")))
		restoreGraph(t, used, src)
		wantSame(t, used, src)
	})
}

// checkDamaged requires of any bytes that they either change nothing, or give a sound graph.
func checkDamaged(t rapid.TB, s storedGraph) {
	dst := &vertex{id: -1, peers: make([]*vertex, 2)}
	before := *dst
	if err := s.restore(dst); err != nil {
		if !reflect.DeepEqual(*dst, before) {
			t.Fatalf("%v, and yet the root has changed", err)
		}
		return
	}
	// The encoder follows every pointer, and fails if any memory has two types.
	if _, _, err := EncodeGraph(dst); err != nil {
		t.Fatalf("the graph is unsound: %v", err)
	}
}

func TestDamagedGraphsGiveNoBadPointer(t *testing.T) {
	for seed := range uint64(20) {
		r, whole := rand.New(rand.NewPCG(seed, 2)), saveGraph(t, randomGraph(seed))
		for range 50 {
			s := whole
			s.data = bytes.Clone(s.data)
			for range 1 + r.IntN(2) {
				s.data[r.IntN(len(s.data))] ^= 1 << r.IntN(8)
			}
			checkDamaged(t, s)
		}
	}
}

func FuzzGraph(f *testing.F) {
	for seed := range uint64(200) {
		if data := saveGraph(f, randomGraph(seed)).data; len(data) < 2000 {
			f.Add(data)
		}
	}
	large := saveGraph(f, &vertex{window: make([]float64, 1000)})
	f.Add(large.data)
	f.Fuzz(func(t *testing.T, data []byte) { checkDamaged(t, storedGraph{data, large.lists, large.bulk}) })
}
