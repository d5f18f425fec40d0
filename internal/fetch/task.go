package fetch

import (
	"cmp"
	"iter"
	"slices"
	"sync"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/layout"
)

// When n rows are read as n columns, there are n² pieces. So no rank keeps a list of pieces.
// It keeps the chunks and the wants, and intersects them when it comes to a chunk.

// A Piece is a want of some rank, or the part of that want which lies in one chunk.
type Piece struct {
	Rank int
	Want int // an index into that rank's wants
	Box  layout.Box
}

// A wantList has wants of one array from any ranks. A nil list is empty.
type wantList struct {
	all []Piece // by rank and index, once the tree is built

	tree   *grid.Tree // built by the first search
	sentTo []int      // the last reader that Assign has told of each want, plus one
}

// wantLists has a list for each array that is wanted.
type wantLists map[int]*wantList

func (lists wantLists) add(array int, want Piece) {
	if lists[array] == nil {
		lists[array] = new(wantList)
	}
	lists[array].all = append(lists[array].all, want)
}

// index prepares the list for searches, unless it has done so already.
func (l *wantList) index() {
	if l.tree != nil {
		return
	}
	slices.SortFunc(l.all, func(p, q Piece) int { return cmp.Or(p.Rank-q.Rank, p.Want-q.Want) })
	boxes := make([]layout.Box, len(l.all))
	for i := range boxes {
		boxes[i] = l.all[i].Box
	}
	l.tree, l.sentTo = grid.NewTree(boxes), make([]int, len(boxes))
}

// overlapping overwrites dst with the ascending indexes of the wants that overlap box.
func (l *wantList) overlapping(dst []int, box layout.Box) []int {
	dst = dst[:0]
	if l != nil {
		l.index()
		l.tree.Search(box, func(i int) { dst = append(dst, i) })
		slices.Sort(dst)
	}
	return dst
}

// A Task tells a rank to read a chunk and hand out its pieces.
type Task struct {
	format.Chunk
	wants *wantList // of all the rank's tasks in this array
}

// A cutter is the memory for cutting one chunk into pieces.
type cutter struct {
	near         []int
	offset, size [layout.MaxAxes]int
}

var cutters = sync.Pool{New: func() any { return new(cutter) }}

// Pieces yields the pieces of the chunk, by rank. The box of each is valid only until the next
// is yielded. It is safe for concurrent use.
func (t *Task) Pieces() iter.Seq[Piece] {
	return func(yield func(Piece) bool) {
		c := cutters.Get().(*cutter)
		defer cutters.Put(c)
		axes := len(t.Box.Size)
		box := layout.Box{Offset: c.offset[:axes], Size: c.size[:axes]}
		c.near = t.wants.overlapping(c.near, t.Box)
		for _, i := range c.near {
			w := &t.wants.all[i]
			grid.Intersect(box, t.Box, w.Box)
			if !yield(Piece{w.Rank, w.Want, box}) {
				return
			}
		}
	}
}

// A Plan collects the tasks that the directory ranks give one reader.
type Plan struct {
	arrays []layout.Array
	tasks  []Task
	wants  wantLists
	known  map[[2]int]bool // the rank and the index of each want, which several directory ranks may send
}

// NewPlan returns a Plan that has no tasks yet.
func (d *Directory) NewPlan() *Plan {
	return &Plan{arrays: d.arrays, wants: wantLists{}, known: map[[2]int]bool{}}
}

// Add takes the tasks in a message from Assign.
func (p *Plan) Add(_ int, message []byte) error {
	r := format.NewReader(message)
	for r.More() {
		c, err := format.ReadChunk(r, p.arrays)
		if err != nil {
			return err
		}
		for range r.Int() {
			w := Piece{Rank: r.Int(), Want: r.Int(), Box: r.Box(len(c.Box.Size))}
			if key := [2]int{w.Rank, w.Want}; !p.known[key] {
				p.known[key] = true
				p.wants.add(c.Array, w)
			}
		}
		p.tasks = append(p.tasks, Task{c, p.wants[c.Array]})
	}
	return r.Err()
}

// Tasks returns the tasks, after all calls of Add.
func (p *Plan) Tasks() []Task {
	for _, l := range p.wants {
		l.index() // so that Pieces changes nothing
	}
	return p.tasks
}
