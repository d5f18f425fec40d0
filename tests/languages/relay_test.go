package languages

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/layout"
)

// A relay is a program that takes the arguments FROM and TO. It restores all of a baton from the
// store FROM, learning the shapes, the ids and the files' names from the checkpoint. It then saves
// the baton in the store TO, at the next step.
type relay struct {
	language string
	cluster  mpitest.Cluster
	command  func(testing.TB) []string // nil if the language cannot run under this MPI
}

var relays = []relay{
	{"C", mpitest.Cluster{Nodes: []int{2, 1}, Env: []string{"CKPT_LAYOUT=shared", "CKPT_COMPRESS=zstd"}}, relayInC},
	{"Fortran", mpitest.Cluster{Ranks: 4, Env: []string{"CKPT_LAYOUT=hdf5"}}, relayInFortran},
	{"Python", mpitest.Cluster{Ranks: 2}, relayInPython},
}

func relayInC(t testing.TB) []string { return []string{compile(t, "mpicc", "c", "testdata/c/relay.c")} }

// A particle has padding after its flag.
type particle struct {
	ID   int64      `ckpt:"id"`
	Pos  [3]float32 `ckpt:"pos"`
	Flag int8       `ckpt:"flag"`
}

// A baton has a variable of each kind that all languages share.
type baton struct {
	u      [5 * 6 * 7]float64
	mask   [6 * 7]int16
	z      [9]complex64
	x      [][3]float64
	p      []particle
	ids    [40]int64
	heat   [40]float32
	time   float64
	count  int32
	ok     bool
	origin [3]float64
	title  string
	files  map[string][]byte
}

// newBaton fills the numbers with random bits, so there are NaNs with payloads among them.
func newBaton() *baton {
	b := &baton{x: make([][3]float64, 23), p: make([]particle, 17), ok: true, count: -7, time: 0.1, title: "Wärme, 热 and a trailing space "}
	b.files = map[string][]byte{"restart.bin": make([]byte, 70000), "deep/er/one": make([]byte, 1), "empty": {}}
	random := rand.NewChaCha8([32]byte{})
	for _, part := range append(b.numbers(), b.files["restart.bin"], b.files["deep/er/one"]) {
		_, _ = random.Read(part) // It never fails.
	}
	copy(elem.Bytes(b.u[:]), []byte{1, 0, 0, 0, 0, 0, 0xf0, 0x7f, 0, 0, 0, 0, 0, 0, 0, 0x80}) // a signalling NaN, and -0
	for i := range b.p {
		b.p[i] = particle{int64(i) << 40, [3]float32{float32(i), 0.1, -1e-40}, int8(-i)}
	}
	for i := range b.ids {
		b.ids[i] = int64(i*i-100) * 1_000_000_007
	}
	return b
}

func (b *baton) numbers() [][]byte {
	return [][]byte{elem.Bytes(b.u[:]), elem.Bytes(b.mask[:]), elem.Bytes(b.z[:]), elem.Bytes(b.x), elem.Bytes(b.heat[:]), elem.Bytes(b.origin[:])}
}

func (b *baton) vars() []ckpt.Var {
	return []ckpt.Var{
		wholeArray("u", b.u[:], 5, 6, 7), wholeArray("mask", b.mask[:], 6, 7), wholeArray("z", b.z[:], 9),
		ckpt.Rows("x", &b.x), ckpt.Rows("p", &b.p), ckpt.Keyed("heat", b.ids[:], b.heat[:]),
		ckpt.Value("time", &b.time), ckpt.Value("count", &b.count), ckpt.Value("ok", &b.ok),
		ckpt.Value("origin", &b.origin), ckpt.Value("title", &b.title),
	}
}

func wholeArray[T any](name string, data []T, shape ...int) ckpt.Var {
	return ckpt.Array(name, data, shape, layout.Whole(shape))
}

func (b *baton) save(t *testing.T, dir string) {
	store, err := ckpt.Open(dir, ckpt.Options{})
	check(t, err)
	check(t, errors.Join(store.SaveFiles(0, func(f *ckpt.Files) (err error) {
		for name, data := range b.files {
			path, pathErr := f.Path(name)
			err = cmp.Or(err, pathErr, os.WriteFile(path, data, 0o600))
		}
		return err
	}, b.vars()...), store.Close()))
}

// expect fails the test unless the newest checkpoint in dir holds b, bit for bit, and nothing else.
func (b *baton) expect(t *testing.T, dir string, step, ranks int) {
	store, err := ckpt.Open(dir, ckpt.Options{ReadOnly: true})
	check(t, err)
	got := &baton{ids: b.ids}
	_, err = store.RestoreFunc(func(c *ckpt.Checkpoint) error {
		if c.Step() != step || c.Ranks() != ranks || len(c.Vars()) != len(b.vars()) {
			return fmt.Errorf("step %d of %d ranks has the variables %v", c.Step(), c.Ranks(), c.Vars())
		}
		files, err := c.Files()
		if err != nil {
			return err
		}
		if len(files.Names()) != len(b.files) {
			t.Errorf("the files are %q", files.Names())
		}
		for name, want := range b.files {
			path, _ := files.Path(name)
			if data, err := os.ReadFile(path); err != nil || !bytes.Equal(data, want) {
				t.Errorf("the file %s differs (error: %v)", name, err)
			}
		}
		return c.Read(got.vars()...)
	})
	check(t, errors.Join(err, store.Close()))
	if !slices.EqualFunc(got.numbers(), b.numbers(), bytes.Equal) || !slices.Equal(got.p, b.p) ||
		got.time != b.time || got.count != b.count || got.ok != b.ok || got.title != b.title {
		got.files = nil
		t.Errorf("the baton has become %+v", got)
	}
}

func TestRelayThroughAllLanguages(t *testing.T) {
	t.Parallel()
	b, from := newBaton(), filepath.Join(t.TempDir(), "Go")
	b.save(t, from)
	step := 0
	for _, r := range relays {
		to, argv := filepath.Join(t.TempDir(), r.language), r.command(t)
		if argv == nil {
			continue
		}
		step++
		mpitest.Command(t, r.cluster, argv[0], append(argv[1:], from, to)...).Run()
		b.expect(t, to, step, r.cluster.Size())
		if t.Failed() {
			t.Fatalf("%s has dropped the baton", r.language)
		}
		from = to
	}
}
