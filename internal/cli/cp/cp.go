// Package cp copies a checkpoint into a store, and changes it on the way. It only describes
// the new checkpoint and where its data comes from. The engine writes it, as it does a flush.
package cp

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/ckpt-go/ckpt/internal/cli/window"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/quantize"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/layout"
)

// Changes are how a copy differs from its source. The zero value changes nothing. All of
// them call a variable by the name that it has in the source.
type Changes struct {
	Layout, Compress string // values of CKPT_LAYOUT and CKPT_COMPRESS
	Step             *int
	Drop             []string // NAME, or several with commas between them
	Rename           []string // OLD=NEW
	Set              []string // NAME=VALUE, NAME.Field=VALUE or NAME[2]=VALUE
	Replace          []string // NAME=FILE.npy

	Tolerance, RelativeTolerance []string // NAME=BOUND, or BOUND for all that can have one
}

// An InputError says that a change is malformed, or does not fit the checkpoint.
type InputError struct{ error }

func refuse(format string, args ...any) error { return InputError{fmt.Errorf(format, args...)} }

const hdf5 = "hdf5"

// A Plan is a copy whose changes have been checked, and that has yet to be written.
type Plan struct {
	src       *fetch.Source
	variables map[string]*variable
	manifest  format.Manifest
	compress  string
	sources   []stage.Source
	roundings []rounding

	index   *window.Index // of the variables that are not copied chunk by chunk
	loader  fetch.Loader
	slabs   slabs
	streams map[int]*stream // by array
	files   []io.Closer

	bytes    int64 // that are to be read
	progress func(bytes int64)
}

// A variable is one of the source's, with its changes.
type variable struct {
	*layout.Array               // of its data
	graph         *layout.Array // whose slices it holds, if any
	name          string
	dropped       bool
	settings      []string // what follows the name in each of Changes.Set
	file          string   // that replaces its data
	tolerance     *quantize.Tolerance
}

// Prepare checks the changes and the index of src. It writes nothing but temporary files.
// The caller closes the plan.
func Prepare(src *fetch.Source, changes Changes) (*Plan, error) {
	p := &Plan{src: src, manifest: *src.Manifest, compress: changes.Compress, streams: map[int]*stream{}}
	if err := p.prepare(changes); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

func (p *Plan) prepare(changes Changes) error {
	m := &p.manifest
	m.Layout, m.Run = cmp.Or(changes.Layout, m.Layout), ""
	if changes.Step != nil {
		m.Step = *changes.Step
	}
	if err := p.resolve(changes); err != nil {
		return err
	}
	numbers, err := p.listArrays()
	if err != nil {
		return err
	}
	if m.Layout == hdf5 {
		if err := checkHDF5(m.Arrays); err != nil {
			return err
		}
	}
	chunks, err := p.readIndex(numbers)
	if err != nil {
		return err
	}
	p.index, err = window.Open(p.src, func(a *layout.Array) bool {
		v := p.variables[a.Name]
		return v != nil && !v.dropped && (v.settings != nil || p.recut(a))
	})
	if err != nil {
		return err
	}
	// The loader finds the chunks in the source's files, under the numbers of the copy's arrays.
	// It has its own list of them, since it decodes with the quanta that they have before any rounding.
	stored := *m
	stored.Arrays = slices.Clone(m.Arrays)
	p.loader.Source = &fetch.Source{FS: p.src.FS, Dir: p.src.Dir, Manifest: &stored}
	p.loader.Pace = func(bytes int) error {
		p.advance(bytes)
		return nil
	}
	for i, number := range numbers {
		if number >= 0 {
			if err := p.addArray(&p.src.Manifest.Arrays[i], number, chunks[number]); err != nil {
				return err
			}
		}
	}
	return nil
}

// listArrays gives the manifest its arrays. It returns the number that each of the source's has
// among them, or -1.
func (p *Plan) listArrays() (numbers []int, _ error) {
	m, taken := &p.manifest, map[string]string{}
	m.Arrays = []layout.Array{}
	for _, a := range p.src.Manifest.Arrays {
		v := p.variables[a.Name]
		if v == nil || v.dropped {
			numbers = append(numbers, -1)
			continue
		}
		if other, ok := taken[v.name]; ok && other != a.Name {
			return nil, refuse("variables %q and %q would both be named %q", other, a.Name, v.name)
		}
		taken[v.name], a.Name = a.Name, v.name
		if v.file != "" { // the old bound says nothing about the new numbers
			a.Tolerance, a.Quantum = 0, 0
		}
		if err := a.Check(); err != nil {
			return nil, refuse("cannot rename %q: %w", v.Name, err)
		}
		numbers, m.Arrays = append(numbers, len(m.Arrays)), append(m.Arrays, a)
	}
	return numbers, nil
}

// readIndex returns the chunks of each array of the copy, and settles the compression.
func (p *Plan) readIndex(numbers []int) ([][]format.Chunk, error) {
	chunks, compressed := make([][]format.Chunk, len(p.manifest.Arrays)), false
	faults, err := p.src.ReadWholeIndex(func(some []format.Chunk) error {
		for _, c := range some {
			compressed = compressed || c.Codec != format.Raw
			c.Array = numbers[c.Array]
			if c.Array >= 0 && !p.recut(&p.manifest.Arrays[c.Array]) {
				chunks[c.Array] = append(chunks[c.Array], c)
			}
		}
		return nil
	}, nil)
	for i, fault := range faults {
		if numbers[i] >= 0 {
			err = cmp.Or(err, fault)
		}
	}
	// Other programs need a plugin for a compressed HDF5 file, so only a user chooses one.
	if compressed && (p.manifest.Layout != hdf5 || p.src.Manifest.Layout == hdf5) {
		p.compress = cmp.Or(p.compress, "zstd")
	}
	p.compress = cmp.Or(p.compress, "none")
	return chunks, err
}

// recut reports whether an array is read in row-major order, and not chunk by chunk. An HDF5 file
// is written in that order, which would read a chunk once for each plane that crosses it.
func (p *Plan) recut(a *layout.Array) bool {
	return p.manifest.Layout == hdf5 && len(a.Shape) > 1 && !a.Sparse
}

// addArray adds the data of the copy's array with the given number, which comes from a.
func (p *Plan) addArray(a *layout.Array, number int, chunks []format.Chunk) error {
	from, before := len(p.sources), p.bytes
	if err := p.addSources(a, number, chunks); err != nil {
		return err
	}
	if tol := p.variables[a.Name].tolerance; tol != nil && a.Part == layout.PartData {
		p.roundings = append(p.roundings, rounding{number, *tol, from, len(p.sources)})
		if tol.Relative {
			p.bytes += p.bytes - before // it is first read for its range
		}
	}
	return nil
}

func (p *Plan) addSources(a *layout.Array, number int, chunks []format.Chunk) error {
	v, data := p.variables[a.Name], a.Part == layout.PartData
	switch {
	case data && v.settings != nil:
		return p.addValue(v, number)
	case data && v.file != "":
		return p.addFile(v, number, chunks)
	case p.recut(a):
		p.streams[number] = &stream{array: p.index.Array(a.Name, a.Part)}
		p.addSlabs(number, slabsOf(a), p.streams[number].read)
		return nil
	}
	p.sources = slices.Grow(p.sources, len(chunks))
	for i := range chunks {
		p.sources = append(p.sources, stage.Stored(&p.loader, &chunks[i]))
		p.bytes += int64(chunks[i].Length)
	}
	return nil
}

// Bytes returns how much the copy has to read.
func (p *Plan) Bytes() int64 { return p.bytes }

// advance reports progress, which a chunk that is read twice must not take beyond the end.
func (p *Plan) advance(bytes int) {
	n := min(int64(bytes), p.bytes)
	p.bytes -= n
	p.progress(n)
}

// Close frees the plan.
func (p *Plan) Close() error {
	err := p.loader.Close()
	if p.index != nil {
		p.index.Close()
	}
	for _, f := range p.files {
		err = errors.Join(err, f.Close())
	}
	return err
}
