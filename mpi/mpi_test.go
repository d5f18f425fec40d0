package mpi_test

import (
	"debug/elf"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/mpi"
)

func TestMain(m *testing.M) { mpitest.Main(m) }

// One job runs all the checks, because a launch takes far longer than any of them.
var bindingJob = mpitest.Define("binding", func(r *mpitest.Rank, plainInit bool) {
	checkCollectives(r)
	checkMessages(r)
	checkCommunicators(r, plainInit)
	checkSignalsStayWithGo(r)
	checkFaultToleranceIsUnsupported(r)
	checkBuffersNeverPanic(r)
	if !plainInit {
		lingerAfterFinalize(r)
	}
	r.Report(true)
})

// The binding must work after Init, and after another binding's MPI_Init.
func TestAfterEachInit(t *testing.T) {
	for _, plain := range []bool{false, true} {
		mpitest.Reports[bool](t, bindingJob.Run(t, mpitest.Cluster{Ranks: 3, PlainInit: plain}, plain)) // Every rank must get to the end.
	}
}

func want[T comparable](r *mpitest.Rank, got []T, err error, want ...T) {
	r.Helper()
	r.Check(err)
	if !slices.Equal(got, want) {
		r.Errorf("got %v, want %v", got, want)
	}
}

func checkCollectives(r *mpitest.Rank) {
	c, me := r.World, int64(r.World.Rank())
	sum := []int64{me << 40}
	want(r, sum, mpi.Allreduce(c, sum, mpi.Sum), 3<<40)
	low, high := []int64{me - 1}, []float64{float64(me) / 4}
	want(r, low, mpi.Allreduce(c, low, mpi.Min), -1)
	want(r, high, mpi.Allreduce(c, high, mpi.Max), 0.5)
	word := []rune{'a' + rune(me), 'z'}
	want(r, word, mpi.Bcast(c, word, 2), 'c', 'z')
	before, err := mpi.Exscan(c, []int64{me + 1})
	want(r, before, err, me*(me+1)/2)
	all, err := mpi.Allgather(c, []int16{int16(me), -1})
	want(r, all, err, 0, -1, 1, -1, 2, -1)
	all, err = mpi.Allgather(c, []int16{})
	want(r, all, errors.Join(err, mpi.Bcast(c, all, 0), mpi.Allreduce(c, []int64{}, mpi.Sum)))

	ones := []int64{1}
	request, err := mpi.Iallreduce(c, ones, mpi.Sum)
	r.Check(err)
	runtime.GC()
	want(r, ones, request.Wait(), 3)
}

func checkMessages(r *mpitest.Rank) {
	c, err := r.World.Dup()
	r.Check(err)
	me, left := c.Rank(), []int{-1}
	want(r, left, mpi.Sendrecv(c, []int{me}, []int{1, 2, mpi.NoRank}[me], left, []int{mpi.NoRank, 0, 1}[me]), me-1)

	request, err := c.Issend([]byte("abc")[:me], (me+1)%3, 5)
	r.Check(err)
	runtime.GC() // only the request holds the message
	from, size := mpi.NoRank, 0
	for from == mpi.NoRank {
		from, size, err = c.Probe(5)
		r.Check(err)
	}
	got := make([]byte, size)
	want(r, got, errors.Join(c.Recv(got, from, 5), request.Wait()), []byte("abc")[:(me+2)%3]...)

	if _, err := c.Issend(nil, 3, 0); !errors.As(err, new(*mpi.Error)) {
		r.Errorf("a message to a rank that does not exist gives %v", err)
	}
	r.Check(c.Free())
}

func checkBuffersNeverPanic(r *mpitest.Rank) {
	// A buffer may be a field beside pointers.
	c, me := r.World, r.World.Rank()
	solver := &struct {
		grid      []float64
		sum, edge [1]int64
	}{grid: make([]float64, 100), sum: [1]int64{1}}
	want(r, solver.sum[:], mpi.Allreduce(c, solver.sum[:], mpi.Sum), 3)
	want(r, solver.edge[:], mpi.Sendrecv(c, solver.sum[:], me, solver.edge[:], me), 3)

	// A request may be dropped, as with a store that is never closed.
	ones := []int64{1}
	_, err := mpi.Iallreduce(c, ones, mpi.Sum)
	r.Check(err)
	for range 5 {
		runtime.GC()
		r.Check(c.Barrier())
	}
}

func checkCommunicators(r *mpitest.Rank, plain bool) {
	if mpi.ThreadMultiple() == plain {
		r.Errorf("ThreadMultiple is %v", plain)
	}
	if plain {
		r.Check(mpi.Finalize()) // leaves another binding's MPI running
	}
	me := r.World.Rank()
	for _, bad := range [][]int{nil, {me, me}, {me, 3}, {me, -1}, {(me + 1) % 3}} {
		if _, err := mpi.FromRanks(bad); err == nil {
			r.Errorf("FromRanks accepts %v", bad)
		}
	}
	for _, bad := range []int32{-1, 12345} {
		if _, err := mpi.FromFortran(bad); err == nil {
			r.Errorf("FromFortran accepts %d", bad)
		}
	}
	for _, bad := range [][2]int{{-1, 0}, {1 << 32, 0}, {0, 1 << 32}} {
		args := [][2]int{{}, bad, {}}[me]
		rest, err := r.World.Split(args[0], args[1])
		if (err != nil) != (me == 1) || err == nil && (rest.Size() != 2 || rest.Free() != nil) {
			r.Errorf("Split with %v on rank 1 gives %v, %v", bad, rest, err)
		}
	}
	if me == 1 {
		return
	}
	pair, err := mpi.FromRanks([]int{2, 0})
	r.Check(err)
	borrowed, err := mpi.FromFortran(pair.Fortran())
	r.Check(err)
	r.Check(borrowed.Free()) // leaves it to its creator
	members, err := mpi.Allgather(pair, []int{me})
	want(r, members, errors.Join(err, pair.Free(), pair.Free()), 2, 0)
}

var nowhere *int

func checkSignalsStayWithGo(r *mpitest.Rank) {
	func() {
		defer func() {
			if _, ok := recover().(runtime.Error); !ok {
				r.Errorf("a nil dereference did not panic")
			}
		}()
		*nowhere = 1
	}()
	caught := make(chan os.Signal, 1)
	for _, sig := range []syscall.Signal{syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGTERM} {
		signal.Notify(caught, sig)
		for range 20 {
			r.Check(syscall.Kill(os.Getpid(), sig))
			want(r, []os.Signal{<-caught}, nil, os.Signal(sig))
		}
		r.Check(r.World.Barrier())
	}
}

// lingerAfterFinalize makes rank 0 exit well after the others. A launcher that has
// not been told that MPI has ended would take the first exit for a crash, and kill it.
func lingerAfterFinalize(r *mpitest.Rank) {
	r.Check(mpi.Finalize())
	if r.World.Rank() == 0 {
		time.Sleep(300 * time.Millisecond)
	}
}

func TestBeforeInit(t *testing.T) {
	_, err := mpi.World()
	if mpi.Running() || mpi.ThreadMultiple() || mpi.Finalize() != nil || err == nil || !strings.Contains(err.Error(), "mpi.Init") {
		t.Errorf("MPI seems to run: %v", err)
	}
}

// Another binding in the same program may define any C name that is not ours.
func TestCSymbolsArePrivateOrPrefixed(t *testing.T) {
	archives, err := exec.Command("go", "list", "-export", "-f", "{{.Export}}", ".", "../mpiio", "../internal/h5").Output()
	if err != nil {
		t.Fatal(err)
	}
	for archive := range strings.Lines(string(archives)) {
		names := globalSymbols(t, strings.TrimSpace(archive))
		if len(names) == 0 {
			t.Errorf("no symbols in %s", archive)
		}
		for _, name := range names {
			if !strings.HasPrefix(name, "_cgo") && !strings.HasPrefix(name, "ckpt") {
				t.Errorf("the C symbol %s is global", name)
			}
		}
	}
}

func globalSymbols(t *testing.T, archive string) (names []string) {
	unpack := exec.Command("ar", "x", archive)
	unpack.Dir = t.TempDir()
	if out, err := unpack.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	objects, _ := filepath.Glob(filepath.Join(unpack.Dir, "_x*.o")) // those from C; the pattern is valid
	for _, path := range objects {
		object, err := elf.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		symbols, err := object.Symbols()
		if err := errors.Join(err, object.Close()); err != nil {
			t.Fatal(err)
		}
		for _, s := range symbols {
			if elf.ST_BIND(s.Info) != elf.STB_LOCAL && s.Section != elf.SHN_UNDEF {
				names = append(names, s.Name)
			}
		}
	}
	return names
}
