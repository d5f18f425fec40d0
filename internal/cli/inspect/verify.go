package inspect

import (
	"runtime"
	"slices"
	"sync"

	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
)

const (
	verifyBatch   = 16384     // chunks in one run of the pipeline
	verifyMemory  = 128 << 20 // for the buffers of all workers
	verifyRequest = 2 << 20
	minWorkers    = 8 // a disk needs requests in flight, however few the cores
	maxProblems   = 10000
)

// A Problem is a fault in one file, and in one variable if that is known.
type Problem struct {
	File     string `json:"file"`
	Variable string `json:"variable,omitempty"`
	Error    string `json:"error"`
}

// A Verdict is the result of reading all of a checkpoint.
type Verdict struct {
	Path     string    `json:"path"`
	Step     *int      `json:"step,omitempty"`
	Health   Health    `json:"health"`
	Chunks   int       `json:"chunks"` // that proved whole
	Bytes    int64     `json:"bytes"`  // of those, as stored
	Problems []Problem `json:"problems"`
	Unlisted int       `json:"unlisted_problems,omitempty"`
	// Marked says that the checkpoint carries a mark of damage, new or old.
	Marked bool `json:"marked"`
}

// Verify checks the file sizes, the index, every chunk and the extra ranges. It
// goes on after a fault, to name each damaged variable of each file once. With
// mark, it records damage in the checkpoint if it can. Calls to progress, with
// the stored bytes just checked, are not concurrent.
func (c Checkpoint) Verify(mark bool, progress func(bytes int64)) Verdict {
	v := &verifier{Verdict: Verdict{Path: c.Dir, Health: OK, Problems: []Problem{}}, faulty: map[place]bool{}, progress: progress}
	src, err := c.Open()
	if err != nil {
		v.report(Problem{File: c.manifestName()}, err)
	} else {
		v.src, v.Step = src, &src.Manifest.Step
		v.run()
	}
	if v.Health != OK && c.gone() {
		return Verdict{Path: c.Dir, Step: v.Step, Health: Pruned, Problems: []Problem{}}
	}
	// Some other program's manifest.json is no reason to write beside it.
	if ours := src != nil || c.Sequence > 0; mark && ours && v.damage != nil {
		_ = directory.MarkDamaged(c.FS, c.Dir, v.damage) // the store may be read-only; Marked tells
	}
	_, v.Marked, _ = directory.Damage(c.FS, c.Dir)
	return v.Verdict
}

func (c Checkpoint) manifestName() string {
	if c.State == directory.Local {
		return c.Name()
	}
	return directory.ManifestName
}

// A place is an array within a file, or with noArray the file itself.
type place struct{ file, array int }

const noArray = -1

type verifier struct {
	Verdict
	src      *fetch.Source
	progress func(int64)
	damage   error // the first
	faulty   map[place]bool
	tasks    []fetch.Task
	pipeline *fetch.Pipeline
	largest  int // chunk that the pipeline is sized for
}

func (v *verifier) run() {
	m := v.src.Manifest
	for file := range m.Files {
		v.blame(place{file, noArray}, v.src.CheckFile(file))
	}
	queue := func(chunks []format.Chunk) error {
		for _, c := range chunks {
			v.tasks = append(v.tasks, fetch.Task{Chunk: c})
			if len(v.tasks) == verifyBatch {
				v.checkChunks()
			}
		}
		return nil
	}
	complete := true
	faults, _ := v.src.ReadWholeIndex(queue, func(file int, err error) { // This gets every error.
		complete = false
		v.blame(place{file, noArray}, err)
	})
	v.checkChunks()
	for _, e := range m.Extras {
		v.blame(place{e.File, noArray}, v.src.CheckExtra(e))
	}
	for i, fault := range faults {
		if complete && fault != nil {
			v.report(Problem{File: directory.ManifestName, Variable: m.Arrays[i].Name}, fault)
		}
	}
}

// checkChunks empties the queue. A pipeline stops at its first error, so what
// is left then is read chunk by chunk, which also tells whose error it was.
func (v *verifier) checkChunks() {
	tasks := slices.DeleteFunc(v.tasks, func(t fetch.Task) bool { return v.faulty[place{t.File, t.Array}] })
	v.tasks = v.tasks[:0]
	v.sizePipeline(tasks)
	var mu sync.Mutex
	whole := make(map[*fetch.Task]bool, len(tasks))
	count := func(_ int, t *fetch.Task, _ grid.View) {
		mu.Lock()
		defer mu.Unlock()
		whole[t] = true
		v.Chunks++
		v.Bytes += int64(t.Length)
		v.progress(int64(t.Length))
	}
	if len(tasks) == 0 || v.pipeline.Run(tasks, count) == nil {
		return
	}
	for i := range tasks {
		if at := (place{tasks[i].File, tasks[i].Array}); !whole[&tasks[i]] && !v.faulty[at] {
			v.blame(at, v.pipeline.Run(tasks[i:i+1], count))
		}
	}
}

// sizePipeline gives each core a worker, as far as the largest chunk allows.
func (v *verifier) sizePipeline(tasks []fetch.Task) {
	largest := v.largest
	for _, t := range tasks {
		largest = max(largest, t.Length, t.Box.Len()*v.src.Manifest.Arrays[t.Array].Type.Size)
	}
	if largest > v.largest {
		fit := verifyMemory / (verifyRequest + 3*largest)
		v.largest, v.pipeline = largest, fetch.NewPipeline(v.src, min(max(runtime.GOMAXPROCS(0), minWorkers), fit), verifyRequest)
	}
}

func (v *verifier) blame(at place, err error) {
	if err == nil || v.faulty[at] {
		return
	}
	p := Problem{File: v.src.Manifest.Files[at.file].Name}
	if at.array != noArray {
		p.Variable = v.src.Manifest.Arrays[at.array].Name
	}
	if len(v.Problems) < maxProblems {
		v.faulty[at] = true
	}
	v.report(p, err)
}

func (v *verifier) report(p Problem, err error) {
	if v.damage == nil {
		v.Health = healthOf(err)
		if v.Health == Damaged {
			v.damage = err
		}
	}
	if len(v.Problems) == maxProblems {
		v.Unlisted++
		return
	}
	p.Error = err.Error()
	v.Problems = append(v.Problems, p)
}
