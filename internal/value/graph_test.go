package value

import (
	"bytes"
	"container/list"
	"io"
	"math"
	"math/big"
	oldrand "math/rand"
	"math/rand/v2"
	"net/netip"
	"os"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"
)

func TestGraphOfAnyDepthNeedsNoStack(t *testing.T) {
	defer debug.SetMaxStack(debug.SetMaxStack(1 << 20))
	type chain struct {
		Next *chain
		Rest []chain
		Map  map[int]chain
		Held any
		_    [0]cons
	}
	for name, wrap := range map[string]func(chain) chain{
		"pointers":   func(c chain) chain { return chain{Next: &c} },
		"slices":     func(c chain) chain { return chain{Rest: []chain{c}} },
		"maps":       func(c chain) chain { return chain{Map: map[int]chain{1: c}} },
		"interfaces": func(c chain) chain { return chain{Held: c} },
	} {
		t.Run(name, func(t *testing.T) {
			var c chain
			for range 3 * maxDepth {
				c = wrap(c)
			}
			roundTrip(t, &c)
		})
	}
}

// Each of these would take time or space out of all proportion if it were stored as a tree.
func TestGraphStoresSharedThingsOnce(t *testing.T) {
	var src struct {
		Doubled any
		Tails   [][]*int
		Heads   [][]*int
		Labels  []string
		_       [0]cons
	}
	for range 100 {
		src.Doubled = cons{src.Doubled, src.Doubled}
	}
	const n = 100_000
	pointers, label := make([]*int, n), strings.Repeat("x", n)
	for i := range n {
		src.Heads = append(src.Heads, pointers[:i:i])
		src.Tails, src.Labels = append(src.Tails, pointers[n-1-i:]), append(src.Labels, label)
	}
	dst, s := src, saveGraph(t, &src)
	if err := s.restore(&dst); err != nil || len(s.data) > 40*n || !bytes.Equal(saveGraph(t, &dst).data, s.data) {
		t.Errorf("it takes %d bytes: %v", len(s.data), err)
	}
}

func TestGraphOfTheStandardLibrary(t *testing.T) {
	type state struct {
		Random  *rand.Rand
		Old     *oldrand.Rand
		Queue   *list.List
		Text    *strings.Builder
		When    time.Time
		Big     *big.Int
		Address netip.Addr
		NaNs    map[float64]int
		Any     []any
		mu      sync.Mutex
	}
	src := state{
		Random: rand.New(rand.NewPCG(1, 2)), Old: oldrand.New(oldrand.NewSource(3)), Queue: list.New(), Text: new(strings.Builder),
		When: time.Unix(4, 5).UTC(), Big: new(big.Int).Lsh(big.NewInt(1), 100), Address: netip.MustParseAddr("192.0.2.1"),
		NaNs: map[float64]int{math.NaN(): 1, math.NaN(): 1},
		Any:  []any{map[string][]*[2]int8{"a": {{1, 2}}}, (*int)(nil), rand.NewChaCha8([32]byte{6}), time.Unix(7, 0).UTC()},
	}
	src.Queue.PushBack("last")
	src.Text.WriteString("a")
	src.mu.Lock()
	var dst state
	restoreGraph(t, &dst, &src)
	dst.Text.WriteString("b") // It panics unless its pointer to itself is right.
	if dst.Random.Uint64() != src.Random.Uint64() || dst.Old.Int63() != src.Old.Int63() || dst.Queue.Remove(dst.Queue.Back()) != "last" ||
		dst.Queue.Len() != 0 || dst.Text.String() != "ab" || dst.When != src.When || dst.Big.Cmp(src.Big) != 0 || dst.Address != src.Address ||
		len(dst.NaNs) != 2 || !reflect.DeepEqual(dst.Any, src.Any) || !dst.mu.TryLock() {
		t.Errorf("got %+v", &dst)
	}
}

func TestGraphRefusesWithAPath(t *testing.T) {
	type unmentioned struct{}
	type node struct {
		Next    *node
		ByName  map[string][]any
		Out     io.Writer
		Scratch [4]int `ckpt:"-"`
		Ints    []int
		Bytes   []byte
	}
	type ring struct{ All []ring }
	type withChannel struct{ List []*struct{ done chan int } }
	deep, skipped, punned := &node{Out: os.Stdout}, new(node), &node{Ints: make([]int, 2)}
	for range 100 {
		deep = &node{Next: deep}
	}
	skipped.Ints, punned.Bytes = skipped.Scratch[:], unsafe.Slice((*byte)(unsafe.Pointer(&punned.Ints[0])), 8)
	holding := func(v any) *node { return &node{Next: &node{ByName: map[string][]any{"a": {1}, "k": {2, v}}}} }
	rings := make([]ring, 2)
	rings[1].All = rings
	for want, root := range map[string]any{
		`field List[].done: chan int cannot be saved, as no chan can; tag a field ckpt:"-"`: new(withChannel),
		`field F: func() cannot be saved`:                           new(struct{ F func() }),
		`field Log: os.File cannot be saved`:                        new(struct{ Log *os.File }),
		`field In: time.Location cannot be saved`:                   new(struct{ In *time.Location }),
		`field P: unsafe.Pointer cannot be saved`:                   new(struct{ P unsafe.Pointer }),
		`field Next.ByName["k"][1]: chan int cannot be saved`:       holding(make(chan int)),
		`field Next.ByName["k"][1].List[].done: chan int cannot be`: holding(withChannel{}),
		"unmentioned\" is not that of exactly one type":             holding(unmentioned{}),
		`field …` + strings.Repeat(".Next", 8) + `.Out: os.File`:    deep,
		`field Ints: it leads into a value.node, at a part that is`: skipped,
		`field Bytes: it leads into a int`:                          punned,
		`the root is part of a larger value`:                        &rings[1],
	} {
		_, _, err := EncodeGraph(root)
		wantError(t, err, want)
	}
}

func TestGraphMatchesFieldsByName(t *testing.T) {
	type before struct {
		Gone  *before
		Mass  float32
		Kids  []*before
		Heavy *float32
		Field []float32
	}
	type after struct {
		Field    []float64
		Heavy    *float64
		Children []*after `ckpt:"Kids"`
		Mass     float64
		Added    *after `ckpt:",optional"`
	}
	kid := &before{Mass: 2, Field: slices.Repeat([]float32{3}, 5000)}
	src := before{Gone: kid, Kids: []*before{kid, kid}, Heavy: &kid.Mass}
	dst := after{Added: new(after)}
	restoreGraph(t, &dst, &src)
	if k := dst.Children[0]; k != dst.Children[1] || dst.Heavy != &k.Mass || k.Mass != 2 || k.Field[4999] != 3 || dst.Added != nil {
		t.Errorf("got %+v", dst)
	}

	type narrow struct{ Kids []*struct{ Field []int32 } }
	type lacking struct{ Kids []*struct{ Charge int } }
	type split struct {
		Gone *struct{ Mass float32 }
		Kids []*struct{ Mass float64 }
	}
	type unheld struct {
		Heavy *float32
		Gone  *struct{ Field []float32 }
	}
	for want, root := range map[string]any{
		"float32, which does not convert to int32":        new(narrow),
		"field Charge: not among the saved fields":        new(lacking),
		"and not to 1 of struct { Mass float64 }":         new(split),
		`it led to the field "Mass", which`:               new(unheld),
		"saved as a reference, which does not convert to": new(struct{ Gone int }),
	} {
		wantError(t, saveGraph(t, &src).restore(root), want)
		if !reflect.ValueOf(root).Elem().IsZero() {
			t.Errorf("%q has left %+v", want, root)
		}
	}
	held := saveGraph(t, &struct {
		V any
		_ [0]cons
	}{V: cons{}})
	wantError(t, held.restore(new(struct{ V any })), "add the field `_ [0]T`")
	wantError(t, held.restore(new(struct {
		V figure
		_ [0]cons
	})), "which is no value.figure")
}

type worker struct {
	Count int
	Stop  chan int `ckpt:"-"`
}

func TestGraphLeavesSkippedFieldsAlone(t *testing.T) {
	type crew struct {
		Count        *int // It leads into First, and comes before.
		First, Other *worker
		Deep         *struct{ Held any }
		List         []worker
		ByName       map[string]*worker
		Source       *rand.PCG
		Random       *rand.Rand `ckpt:"-"`
	}
	build := func(n int, stop chan int) *crew {
		c := &crew{
			First: &worker{n, stop}, Other: &worker{n + 1, stop}, Deep: &struct{ Held any }{&worker{n, stop}},
			List: []worker{{n, stop}}, ByName: map[string]*worker{"a": {n, stop}}, Source: rand.NewPCG(uint64(n), 0),
		}
		c.Count, c.Random = &c.First.Count, rand.New(c.Source)
		return c
	}
	stop := make(chan int)
	src, dst := build(1, nil), build(5, stop)
	dst.Other = dst.First // Two saved objects must not end up in one old one.
	first := dst.First
	restoreGraph(t, dst, src)
	for i, w := range []*worker{dst.First, dst.Deep.Held.(*worker), &dst.List[0], dst.ByName["a"]} {
		if *w != (worker{1, stop}) {
			t.Errorf("worker %d is %+v", i, w)
		}
	}
	if dst.First != first || dst.Count != &first.Count || *dst.Other != (worker{2, stop}) || dst.Random.Uint64() != src.Random.Uint64() {
		t.Errorf("got %+v", dst)
	}

	dst = build(5, stop)
	before, s := *dst, saveGraph(t, src)
	_, undo, err := DecodeGraph(dst, s.data, s.lists, Claims{})
	undo()
	if err != nil || !reflect.DeepEqual(*dst, before) || dst.First.Count != 5 || dst.ByName["a"].Count != 5 {
		t.Errorf("undoing has left %+v: %v", dst, err)
	}
}

type solver struct{ history []float32 }

func (*solver) area() float64 { return 0 }

func TestLargeSlicesGoToLists(t *testing.T) {
	type fields struct {
		U, V, Half []float64
		Points     []point
		Solver     figure
		_          [0]solver
	}
	build := func(x float64) *fields {
		u := slices.Repeat([]float64{x}, 10_000)
		return &fields{U: u, V: slices.Repeat([]float64{-x}, 10_000), Half: u[5000:], Points: make([]point, 1000), Solver: &solver{make([]float32, 5000)}}
	}
	src, dst := build(1), build(2)
	s := saveGraph(t, src)
	if len(s.data) > 1000 || s.lists["[]float64"].Len != 20_000 || s.lists["[]point"].Len != 1000 || s.lists["[]float32"].Len != 5000 {
		t.Errorf("%d bytes and the lists %v", len(s.data), s.lists)
	}
	if empty := saveGraph(t, new(fields)); len(empty.lists) != len(s.lists) {
		t.Errorf("an empty graph has the lists %v", empty.lists)
	}
	u := dst.U
	dst.V = u
	restoreGraph(t, dst, src)
	wantSame(t, dst, src)
	if u[0] != 2 {
		t.Error("the old memory has changed")
	}
	var grown struct {
		Points []struct {
			X    float64
			Name string `ckpt:",optional"`
		}
	}
	src.Points[999].X = 3
	restoreGraph(t, &grown, src)
	if grown.Points[999].X != 3 {
		t.Errorf("the last point is %+v", grown.Points[999])
	}
	delete(s.lists, "[]point")
	wantError(t, s.restore(dst), "lacks the variable with its slices of []point")
}

func TestSkippedFieldsFollowTheirItemAndNotACursor(t *testing.T) {
	type mesh struct{ All []*worker }
	type state struct {
		Cursor *worker
		Held   any
		Head   []worker
		Mesh   *mesh
		Values []worker
	}
	stops := []chan int{make(chan int), make(chan int), make(chan int)}
	build := func(cursor int) *state {
		s := &state{Mesh: new(mesh)}
		for i, stop := range stops {
			s.Mesh.All, s.Values = append(s.Mesh.All, &worker{i, stop}), append(s.Values, worker{i, stop})
		}
		if cursor >= 0 {
			s.Cursor, s.Held, s.Head = s.Mesh.All[cursor], &s.Values[cursor], s.Values[:1]
		}
		return s
	}
	for cursor := -1; cursor < len(stops); cursor++ {
		dst := build(cursor)
		restoreGraph(t, dst, build(2))
		for i, stop := range stops {
			if want := (worker{i, stop}); *dst.Mesh.All[i] != want || dst.Values[i] != want || dst.Cursor != dst.Mesh.All[2] || dst.Held != &dst.Values[2] {
				t.Errorf("from the cursor %d, item %d is %v and %v", cursor, i, dst.Mesh.All[i], dst.Values[i])
			}
		}
	}
}

func TestGraphsShareNoOldObjectAndNoHeldLock(t *testing.T) {
	type guarded struct {
		mu sync.Mutex
		N  int
	}
	type state struct {
		W *worker
		G *guarded
	}
	old, claims := state{new(worker), new(guarded)}, Claims{}
	old.G.mu.Lock()
	got := []state{old, old}
	for i := range got {
		_, _, err := DecodeGraph(&got[i], saveGraph(t, &state{&worker{Count: i}, &guarded{N: i}}).data, nil, claims)
		if err != nil || !got[i].G.mu.TryLock() {
			t.Errorf("the mutex is held, or: %v", err)
		}
	}
	if got[0].W.Count != 0 || got[1].W.Count != 1 {
		t.Errorf("got %v and %v", got[0].W, got[1].W)
	}
}

type (
	hidden   struct{ text string }
	wordedOf struct{ In hidden }
)

func (w wordedOf) MarshalText() ([]byte, error)     { return []byte(w.In.text), nil }
func (w *wordedOf) UnmarshalText(text []byte) error { w.In.text = string(text); return nil }

func TestOrderOfFieldsDoesNotDecideWhatIsText(t *testing.T) {
	src := struct {
		W wordedOf
		H hidden
	}{wordedOf{hidden{"a"}}, hidden{"b"}}
	var dst struct {
		H hidden
		W wordedOf
	}
	restoreGraph(t, &dst, &src)
	if dst.W != src.W || dst.H != src.H {
		t.Errorf("got %+v", dst)
	}
}
