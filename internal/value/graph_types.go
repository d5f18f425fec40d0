package value

import (
	"cmp"
	"fmt"
	oldrand "math/rand"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/layout"
)

// Traits are what a graph needs to know of a type beyond its plan. Each encoding and decoding
// makes its own plans, so they also hold its notes.
type traits struct {
	id       uint32
	size     uintptr
	kind     reflect.Kind
	depth    int       // to which structs and arrays nest in the value's own memory
	refers   bool      // that memory holds references or strings
	nests    bool      // it holds an interface, so that such values can enclose each other without a pointer
	stays    bool      // as inPlace reports
	locks    bool      // as holdsLock reports
	keeps    bool      // it reaches skipped fields other than the root's; only a decoder sets it
	listed   bool      // slices or maps hold it, or pointers to it; likewise
	links    []uintptr // the offsets of its first few pointers and slices
	estimate int       // of the bytes in its node

	name        string        // once it is known that a restore finds the type by it
	list        *List         // for large slices of it, if there is one
	storedAs    *layout.Type  // the last stored type that was found to have the same bytes
	matched     recordMatch   // the last
	implemented reflect.Type  // the last interface that it was found to implement
	scratch     reflect.Value // a copy of a value that an interface holds

	typeIndex, recordIndex, nameIndex int // in the encoder's tables, plus one
}

const maxLinks = 8

// graphTypes are the types that can occur in the graphs of one root type.
type graphTypes struct {
	planner
	root   *plan
	byID   []*plan                 // from 1 on
	known  map[string]reflect.Type // nil for a name that several types have
	byName map[string]*plan
}

// alwaysKnown are the predeclared types, and the sources that a rand.Rand hides in an interface.
var alwaysKnown = []any{
	false, "", 0, int8(0), int16(0), int32(0), int64(0), uint(0), uint8(0), uint16(0), uint32(0), uint64(0),
	float32(0), 0.0, complex64(0), 0i, new(any), new(error), rand.PCG{}, rand.ChaCha8{}, oldrand.NewSource(0),
}

func newGraphTypes(root reflect.Type) (_ *graphTypes, err error) {
	g := &graphTypes{
		planner: planner{map[reflect.Type]*plan{}, true}, byID: []*plan{nil},
		known: map[string]reflect.Type{}, byName: map[string]*plan{},
	}
	seen := map[reflect.Type]bool{}
	g.learn(root, seen)
	for _, v := range alwaysKnown {
		g.learn(reflect.TypeOf(v), seen)
	}
	if g.root, err = g.planOf(root); err != nil {
		return nil, fmt.Errorf("type %v: %w", root, err)
	}
	return g, nil
}

// learn notes the names of t and of all types that it mentions, even in fields that are not stored.
func (g *graphTypes) learn(t reflect.Type, seen map[reflect.Type]bool) {
	if seen[t] {
		return
	}
	seen[t] = true
	name := typeName(t)
	_, taken := g.known[name]
	g.known[name] = t
	if taken {
		g.known[name] = nil
	}
	if isHandle(t) {
		return
	}
	switch t.Kind() {
	case reflect.Struct:
		for f := range t.Fields() {
			g.learn(f.Type, seen)
		}
	case reflect.Map:
		g.learn(t.Key(), seen)
		fallthrough
	case reflect.Pointer, reflect.Slice, reflect.Array:
		g.learn(t.Elem(), seen)
	default:
	}
}

// typeName is t.String with the full paths of packages.
func typeName(t reflect.Type) string {
	switch k := t.Kind(); {
	case t.PkgPath() != "":
		return t.PkgPath() + "." + t.Name()
	case k == reflect.Pointer:
		return "*" + typeName(t.Elem())
	case k == reflect.Slice:
		return "[]" + typeName(t.Elem())
	case k == reflect.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), typeName(t.Elem()))
	case k == reflect.Map:
		return fmt.Sprintf("map[%s]%s", typeName(t.Key()), typeName(t.Elem()))
	}
	return t.String()
}

// A few bytes of a damaged name must not make a type of any size or depth.
const maxBuiltArray, maxBuiltDepth = 4 << 10, 8

// lookUp returns the type of a name, or nil. It builds pointers, slices, arrays and maps of known types.
func (g *graphTypes) lookUp(name string, depth int) reflect.Type {
	if t, ok := g.known[name]; ok || depth == maxBuiltDepth {
		return t
	}
	prefix, rest := cutTypePrefix(name)
	if prefix == "" {
		return nil
	}
	item := g.lookUp(rest, depth+1)
	switch {
	case item == nil:
	case prefix == "*":
		return reflect.PointerTo(item)
	case prefix == "[]":
		return reflect.SliceOf(item)
	case strings.HasPrefix(prefix, "map["):
		if key := g.lookUp(prefix[len("map["):len(prefix)-1], depth+1); key != nil && key.Comparable() {
			return reflect.MapOf(key, item)
		}
	default:
		if n, err := strconv.Atoi(prefix[1 : len(prefix)-1]); err == nil && n >= 0 && n <= maxBuiltArray/max(int(item.Size()), 1) {
			return reflect.ArrayOf(n, item)
		}
	}
	return nil
}

// cutTypePrefix cuts a leading *, [N] or map[K] off the name of a type.
func cutTypePrefix(name string) (prefix, rest string) {
	if strings.HasPrefix(name, "*") {
		return name[:1], name[1:]
	}
	if !strings.HasPrefix(name, "[") && !strings.HasPrefix(name, "map[") {
		return "", name
	}
	open := 0
	for i, c := range name {
		switch {
		case c == '[':
			open++
		case c == ']' && open == 1:
			return name[:i+1], name[i+1:]
		case c == ']':
			open--
		}
	}
	return "", name
}

// named returns the plan of the type that has a name.
func (g *graphTypes) named(name string) (p *plan, err error) {
	if p := g.byName[name]; p != nil {
		return p, nil
	}
	t := g.lookUp(name, 0)
	if t == nil {
		return nil, fmt.Errorf("the name %.200q is not that of exactly one type among those that %v mentions; "+
			"to mention a type T, add the field `_ [0]T` to a struct", name, g.root.goType)
	}
	p, err = g.planOf(t)
	g.byName[name] = p
	return p, err
}

// dynamic returns the plan of a type that an interface holds. A restore must find it by its name.
func (g *graphTypes) dynamic(t reflect.Type) (*plan, error) {
	p, err := g.planOf(t)
	if err == nil && p.name == "" {
		err = g.giveName(p)
	}
	return p, err
}

func (g *graphTypes) giveName(p *plan) error {
	name := typeName(p.goType)
	found, err := g.named(name)
	if err == nil && found != p {
		err = fmt.Errorf("two types have the name %s", name)
	}
	if err == nil {
		p.name = name
	}
	return err
}

func (g *graphTypes) planOf(t reflect.Type) (p *plan, _ error) {
	if p := g.plans[t]; p != nil {
		return p, nil
	}
	err := g.attempt(func(pl planner) (err error) {
		p, err = pl.plan(t)
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, p := range g.plans {
		g.complete(p)
	}
	return p, nil
}

// complete gives p its traits. They follow from those of its parts, and not from what it refers to.
func (g *graphTypes) complete(p *plan) *traits {
	if p.traits != nil {
		return p.traits
	}
	t := &traits{id: uint32(len(g.byID)), size: p.goType.Size(), kind: p.goType.Kind(), stays: p.inPlace(), locks: p.holdsLock(), estimate: 2}
	p.traits, g.byID = t, append(g.byID, p)
	add := func(part *plan, offset uintptr, times int) {
		of := g.complete(part)
		for i := 0; i < times*len(of.links) && len(t.links) < maxLinks; i++ {
			t.links = append(t.links, offset+uintptr(i/len(of.links))*of.size+of.links[i%len(of.links)])
		}
		t.depth, t.estimate = max(t.depth, of.depth+1), t.estimate+times*of.estimate
		t.refers, t.nests = t.refers || of.refers && times > 0, t.nests || of.nests && times > 0
	}
	switch k := t.kind; {
	case p.marshaler != nil:
		t.estimate += int(t.size)
	case k == reflect.Array:
		add(p.elem, 0, p.goType.Len())
	case k == reflect.Struct:
		for _, f := range p.fields {
			add(f.plan, f.Field.Offset, 1)
		}
	case p.plain == nil:
		t.refers, t.nests, t.estimate = true, k == reflect.Interface, int(t.size)/2
		if k == reflect.Pointer || k == reflect.Slice {
			t.links = []uintptr{0}
		}
	}
	if p.plain != nil {
		t.estimate = 2 + int(t.size)
	}
	return t
}

// target returns what a pointer of plan p leads to. An array counts as its items, since slices may overlap it.
func (p *plan) target() (item *plan, count int) {
	if to := p.elem; to.kind == reflect.Array && to.marshaler == nil {
		return to.elem, to.goType.Len()
	}
	return p.elem, 1
}

// alike reports whether pointers to both types may lead to the same value, as after a conversion.
func alike(a, b *plan) bool {
	return a == b || a.size == b.size && a.goType.Kind() == b.goType.Kind() && a.marshaler == nil && b.marshaler == nil &&
		slices.EqualFunc(a.fields, b.fields, func(x, y field) bool { return x.Name == y.Name && x.Field.Offset == y.Field.Offset }) &&
		reflect.PointerTo(a.goType).ConvertibleTo(reflect.PointerTo(b.goType))
}

// lists returns an empty list for each type of element that slices within the root's type have. That
// depends on no value, so all ranks save the same lists.
func (g *graphTypes) lists() (lists []*List) {
	g.planImplementations()
	var items []*plan
	for t, p := range g.plans {
		switch {
		case p.marshaler != nil:
		case t.Kind() == reflect.Slice:
			items = append(items, p.elem)
		case t.Kind() == reflect.Pointer:
			if item, count := p.target(); item.size*uintptr(count) >= minBulk {
				items = append(items, item)
			}
		case t.Kind() == reflect.Interface && t.NumMethod() == 0:
			items = append(items, nil)
		}
	}
	if slices.Contains(items, nil) { // An interface without methods may hold any slice. These are the usual ones.
		for _, v := range []any{byte(0), int32(0), int64(0), 0, float32(0), 0.0, 0i} {
			p, _ := g.planOf(reflect.TypeOf(v)) // A number has a plan.
			items = append(items, p)
		}
	}
	items = slices.DeleteFunc(items, func(p *plan) bool { return p == nil || p.plain == nil })
	slices.SortFunc(items, func(a, b *plan) int { return cmp.Compare(typeName(a.goType), typeName(b.goType)) })
	for _, p := range items {
		i := slices.IndexFunc(lists, func(l *List) bool { return l.Type.Equal(p.plain) })
		if i < 0 {
			i, lists = len(lists), append(lists, &List{Name: listName(p, lists), Type: p.plain})
		}
		p.list = lists[i]
	}
	return lists
}

// planImplementations plans the known types that an interface of the graph may hold, as far as they can be saved.
func (g *graphTypes) planImplementations() {
	for next := 1; next < len(g.byID); next++ {
		iface := g.byID[next].goType
		if iface.Kind() != reflect.Interface {
			continue
		}
		for _, t := range g.known {
			if t != nil && (t.Implements(iface) || reflect.PointerTo(t).Implements(iface)) {
				_, _ = g.planOf(t) // That fails again if a value of it turns up.
			}
		}
	}
}

// findKeepers sets the traits that tell for which objects it matters what they replace.
func (g *graphTypes) findKeepers() {
	g.planImplementations()
	for changed := true; changed; {
		changed = false
		for _, p := range g.byID[1:] {
			if p.keeps || p.marshaler != nil || p == g.root {
				continue
			}
			p.keeps = p.skips || p.elem != nil && p.elem.keeps || slices.ContainsFunc(p.fields, func(f field) bool { return f.plan.keeps }) ||
				p.kind == reflect.Interface && slices.ContainsFunc(g.byID[1:], func(q *plan) bool { return q.keeps })
			changed = changed || p.keeps
		}
	}
	for _, p := range g.byID[1:] {
		if item := p.elem; item != nil && (p.kind == reflect.Slice || p.kind == reflect.Map) {
			if item.kind == reflect.Pointer {
				item = item.elem
			}
			item.listed = true
		}
	}
}

// listName returns a name for people, which none of the other lists has.
func listName(item *plan, others []*List) string {
	stem, _, _ := strings.Cut(item.goType.Name(), "[")
	if len(item.plain.Fields) == 0 && item.plain.Elem == nil {
		stem = item.plain.String()
	}
	stem = "[]" + cmp.Or(stem, item.goType.Kind().String())
	name := stem
	for n := 2; slices.ContainsFunc(others, func(l *List) bool { return l.Name == name }); n++ {
		name = fmt.Sprint(stem, n)
	}
	return name
}

// isLock reports whether t is a mutex, whose state belongs to the goroutines of one process.
func isLock(t reflect.Type) bool {
	return t == reflect.TypeFor[sync.Mutex]() || t == reflect.TypeFor[sync.RWMutex]()
}

// isHandle reports whether t stands for something outside the graph, although its fields could be stored.
func isHandle(t reflect.Type) bool {
	const module = "github.com/ckpt-go/ckpt"
	name, _, _ := strings.Cut(typeName(t), "[")
	switch name {
	case "os.File", "time.Location", "unique.Handle", module + ".Store", module + "/mpi.Comm", module + "/mpi.Request", module + "/mpiio.File":
		return true
	}
	// One MPI's handles are integers. Another's point to structs, which C declares without fields.
	c, ok := strings.CutPrefix(t.Name(), "_Ctype_")
	return ok && (strings.HasPrefix(c, "MPI_") || t.Kind() == reflect.Struct && (t.Size() == 0 || !elem.PointerFree(t)))
}
