// Package rdma tests that the library is safe on a network with remote memory access.
// The tests load testdata/tap.c into each rank, where it intercepts the calls to MPI.
package rdma

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
)

func TestMain(m *testing.M) { mpitest.Main(m) }

// tapped returns c with the tap in every rank.
func tapped(t *testing.T, c mpitest.Cluster) mpitest.Cluster {
	t.Helper()
	// UCX would put its own hooks for mmap in place of the tap's.
	c.Env = append(slices.Clone(c.Env), "UCX_MEM_EVENTS=no", "LD_PRELOAD="+mpitest.Preload(t, "testdata/tap.c"))
	return c
}

// A panel is what the tap of one rank has seen, and what it is to do.
type panel struct {
	Buffers, Unsafe int64
	Largest         int64    // in bytes
	FromRing        int64    // buffers that lie in a ring buffer
	Received        [3]int64 // the transfers of each kind that the tap could have damaged
	flip
}

// A flip damages the Countdown-th transfer of a kind that the rank receives.
type flip struct {
	Kind      kind
	Countdown int64
	Bit       int64 // modulo the transfer's size
	Flipped   int64 // set by the tap
}

type kind int64

const (
	message kind = iota
	broadcast
	reduction
)

// A tap is a rank's access to its panel.
type tap struct {
	r    *mpitest.Rank
	file *os.File
}

func openTap(r *mpitest.Rank) tap {
	links, _ := filepath.Glob("/proc/self/fd/*") // the pattern is valid
	i := slices.IndexFunc(links, func(link string) bool {
		target, _ := os.Readlink(link) // that of the listing itself is gone
		return strings.HasPrefix(target, "/memfd:tap")
	})
	if i < 0 {
		r.Fatalf("the tap is not loaded")
	}
	file, err := os.OpenFile(links[i], os.O_RDWR, 0)
	r.Check(err)
	return tap{r, file}
}

func (t tap) read() (p panel) {
	data := make([]byte, unsafe.Sizeof(p))
	_, err := t.file.ReadAt(data, 0)
	t.r.Check(err)
	_, err = binary.Decode(data, binary.NativeEndian, &p)
	t.r.Check(err)
	return p
}

func (t tap) arm(f flip) {
	data, err := binary.Append(nil, binary.NativeEndian, f)
	t.r.Check(err)
	_, err = t.file.WriteAt(data, int64(unsafe.Offsetof(panel{}.flip)))
	t.r.Check(err)
}

func TestTapSeesEachKindOfUnsafeMemory(t *testing.T) {
	c, program := tapped(t, mpitest.Cluster{Ranks: 1}), mpitest.Build(t, "./testdata/careless")
	out := mpitest.Command(t, c, program).Run()
	if want := "tap: 4 of 5 buffers are unsafe"; !strings.Contains(out.Output, want) {
		t.Errorf("the output lacks %q:\n%s", want, out.Output)
	}
}

// A call that the bindings gain must not pass the tap unseen.
func TestTapWrapsEveryCallThatMovesData(t *testing.T) {
	movesData := regexp.MustCompile(`(?i)^MPI_.*(send|recv|cast|reduce|scan|gather|scatter|alltoall|read_|read$|write|put$|get$|accumulate)`)
	symbols := func(path string, defined bool) (names []string) {
		f, err := elf.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		all, err := f.DynamicSymbols()
		if err := errors.Join(err, f.Close()); err != nil {
			t.Fatal(err)
		}
		for _, s := range all {
			if movesData.MatchString(s.Name) && !strings.HasSuffix(s.Name, "_thread") && defined == (s.Section != elf.SHN_UNDEF) {
				names = append(names, s.Name)
			}
		}
		slices.Sort(names)
		return names
	}
	called, wrapped := symbols("/proc/self/exe", false), symbols(mpitest.Preload(t, "testdata/tap.c"), true)
	if len(called) == 0 || !slices.Equal(called, wrapped) {
		t.Errorf("the bindings call %v, and the tap wraps %v", called, wrapped)
	}
}
