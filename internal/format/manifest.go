// Package format defines and encodes a checkpoint's metadata: the manifest and the
// chunk index. Its decoders check all their input. docs/format.md is the
// specification.
package format

import (
	"slices"
	"strings"
	"time"

	"github.com/ckpt-go/ckpt/layout"
)

// A checkpoint has the lowest format version that holds all its chunks and variables, so that as many releases
// as possible can read it.
const (
	BaseVersion   = 1 // the version of a checkpoint that needs no later one
	GraphVersion  = 4 // the version of a checkpoint that holds a graph
	NewestVersion = 4 // the newest version that this release reads
)

// GraphForm is the form of a graph. Its large slices lie in further variables of the kind rows,
// each of which has the graph's name, then "[]", and then the name of a type.
const GraphForm = "graph"

// Owners maps the name of each variable that holds large slices of a graph to that graph. To a
// user, such a variable is a part of its graph.
func Owners(arrays []layout.Array) map[string]*layout.Array {
	owners := map[string]*layout.Array{}
	for g := range arrays {
		for i := 0; arrays[g].Form == GraphForm && i < len(arrays); i++ {
			if HoldsSlicesOf(&arrays[i], &arrays[g]) {
				owners[arrays[i].Name] = &arrays[g]
			}
		}
	}
	return owners
}

// HoldsSlicesOf reports whether a is one of the variables that hold the large slices of a graph.
func HoldsSlicesOf(a, graph *layout.Array) bool {
	return graph.Form == GraphForm && a.Kind == layout.KindRows && strings.HasPrefix(a.Name, graph.Name+"[]")
}

// LeastVersion returns the lowest format version that holds some arrays, whatever their chunks.
func LeastVersion(arrays []layout.Array) int {
	if slices.ContainsFunc(arrays, func(a layout.Array) bool { return a.Form == GraphForm }) {
		return GraphVersion
	}
	return BaseVersion
}

// A Manifest describes one checkpoint. docs/format.md specifies its encoding.
type Manifest struct {
	Version  int       `json:"version"`
	Sequence int       `json:"sequence"` // the order of saving: the highest is the newest
	Attempt  string    `json:"attempt"`  // random, and so unique to this checkpoint
	Step     int       `json:"step"`
	Time     time.Time `json:"time"`
	Ranks    int       `json:"ranks"`
	Layout   string    `json:"layout"`
	// Parent is the checkpoint from whose state this one's was computed or copied. It is nil after
	// a fresh start, and in the checkpoints of the first release.
	Parent *Parent `json:"parent,omitempty"`
	// Run is the same for all launches of one `ckpt run` that was told to go back.
	Run string `json:"run,omitempty"`
	// Incremental says that later checkpoints may share this one's files.
	Incremental bool `json:"incremental,omitempty"`
	// ProgramVersion and Attrs are the program's own.
	ProgramVersion int               `json:"program_version,omitempty"`
	Attrs          map[string]string `json:"attrs,omitempty"`

	Bytes  int64 `json:"bytes"`  // of all chunks, decoded
	Stored int64 `json:"stored"` // of all chunks, as they lie in the files

	Arrays []layout.Array `json:"arrays"`
	Files  []File         `json:"files"`
	Index  []Section      `json:"index"`
	// Extras are ranges that other readers need and a restore does not, such as
	// the structure of an HDF5 file.
	Extras []Extent `json:"extras,omitempty"`
	// Local is set if the files lie on the nodes' own storage.
	Local *Local `json:"local,omitempty"`
}

// A Parent identifies a checkpoint, which may have been pruned since.
type Parent struct {
	Sequence int    `json:"sequence"`
	Attempt  string `json:"attempt"`
	Step     int    `json:"step"`
	// Store is the path of the parent's store, if that is another one than the child's.
	Store string `json:"store,omitempty"`
}

// AsParent returns what the children of m's checkpoint record of it.
func (m *Manifest) AsParent() *Parent {
	return &Parent{Sequence: m.Sequence, Attempt: m.Attempt, Step: m.Step}
}

// Local describes a checkpoint in a node-local tier: one data file for each node
// and, with redundancy, one parity file.
type Local struct {
	Store  string `json:"store"` // the identity of the store
	Tier   string `json:"tier"`  // the entry of CKPT_LOCAL_DIR that it was saved to
	Scheme string `json:"scheme"`
	// Sets lists the files that protect each other.
	Sets [][]int `json:"sets,omitempty"`
	// Sums has, for each file, the checksums of all of it and of its parity.
	Sums [][2]Sum `json:"sums"`
}

// A File is a file in the checkpoint's directory.
type File struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
	// Generation is the sequence number of the checkpoint that wrote the file.
	Generation int `json:"generation"`
}

// An Extent is a checksummed range of a file.
type Extent struct {
	File   int   `json:"file"` // an index into Manifest.Files
	Offset int64 `json:"offset"`
	Length int64 `json:"length"`
	Sum    Sum   `json:"sum"`
}

// A Section is the part of the chunk index that one writing rank stores for a group of ranks.
// Its extent is a table with a row for each rank. The ranks' blocks of entries follow the table.
type Section struct {
	Extent
	Ranks int `json:"ranks"`
	// Files lists the files that hold its chunks, at most one per generation.
	Files []int `json:"files"`
}

// Oldest returns the lowest generation among the files of m. It shares no file
// with a checkpoint whose sequence number is below that.
func (m *Manifest) Oldest() int {
	oldest := m.Sequence
	for _, f := range m.Files {
		oldest = min(oldest, f.Generation)
	}
	return oldest
}
