// Package simulate runs the planning and index code of a job far larger than the
// machine, one rank after another. No data moves and no network is modelled: it
// shows how the metadata scales, not how fast a real machine is.
package simulate

import (
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/layout"
)

// A Job is a 3-D solver that saves on Ranks and restarts on Readers.
type Job struct {
	Ranks   int `json:"ranks"`
	Nodes   int `json:"nodes"`
	Readers int `json:"readers"`
	Vars    int `json:"variables"`
	Side    int `json:"side"` // cells along each edge of a rank's box
}

// The limits of a job. The simulator needs about 250 bytes for each chunk.
const (
	maxChunks = 1 << 26
	maxSide   = 512
)

// Check returns an error if the job is impossible, or too large to simulate.
func (j Job) Check() error {
	switch {
	case min(j.Ranks, j.Nodes, j.Readers, j.Vars, j.Side) < 1 || j.Nodes > j.Ranks || j.Side > maxSide:
		return fmt.Errorf("all counts are 1 or more, nodes at most ranks, and the side at most %d", maxSide)
	case float64(max(j.Ranks, j.Readers))*float64(j.Vars)*float64(1+j.Side*j.Side*j.Side/chunkCells) > maxChunks:
		return fmt.Errorf("the job has more than the %d chunks that can be simulated", maxChunks)
	}
	return nil
}

// A Phase is a step between two collective calls, as its busiest rank sees it.
type Phase struct {
	Name string        `json:"name"`
	Time time.Duration `json:"time_ns"`
	// Memory is all that the rank allocates, which bounds what it holds.
	Memory   int64 `json:"memory_bytes"`
	Messages int   `json:"messages"` // sent and received
}

// A Result is what a simulation found.
type Result struct {
	Job           Job     `json:"job"`
	Simulation    bool    `json:"simulation"` // always true, so that no reader takes it for a run
	Bytes         int64   `json:"bytes"`
	Chunks        int64   `json:"chunks"`
	Files         int     `json:"files"`
	IndexBytes    int64   `json:"index_bytes"`
	ManifestBytes int     `json:"manifest_bytes"`
	Save          []Phase `json:"save"`
	Restart       []Phase `json:"restart"`
}

// Total adds up phases, as if one rank were the busiest in all.
func Total(phases []Phase) Phase {
	total := Phase{Name: "total"}
	for _, p := range phases {
		total.Time, total.Memory, total.Messages = total.Time+p.Time, total.Memory+p.Memory, total.Messages+p.Messages
	}
	return total
}

type simulation struct {
	Job
	Result
	shape    []int
	arrays   []layout.Array
	files    indexFS
	manifest []byte
}

// Run simulates a job that has passed Check, and tells progress of each stage.
// It is an error if the plan would not give every rank exactly its cells.
func Run(j Job, progress func(stage string)) (Result, error) {
	s := &simulation{Job: j, Result: Result{Job: j, Simulation: true}, files: indexFS{byName: map[string]indexFile{}}}
	// The ranks form a grid that is as close to a cube as their number allows.
	s.shape = layout.Grid(slices.Repeat([]int{1 << 16}, 3), j.Ranks)
	for i := range s.shape {
		s.shape[i] *= j.Side
	}
	for v := range j.Vars {
		s.arrays = append(s.arrays, layout.Array{Name: fmt.Sprint("field", v), Kind: layout.KindArray, Type: elem.Float64, Shape: s.shape})
	}
	progress("saving")
	if err := s.save(); err != nil {
		return s.Result, err
	}
	err := s.restart(progress)
	return s.Result, err
}

// measure runs one rank's part of a phase, alone.
func measure(name string, messages int, work func()) Phase {
	var before, after runtime.MemStats
	runtime.GC() // so that the garbage of other ranks is not charged to this one
	runtime.ReadMemStats(&before)
	began := time.Now()
	work()
	took := time.Since(began)
	runtime.ReadMemStats(&after)
	return Phase{name, took, int64(after.TotalAlloc - before.TotalAlloc), messages}
}

// busiest returns the index of the largest load.
func busiest(load []int) int { return slices.Index(load, slices.Max(load)) }
