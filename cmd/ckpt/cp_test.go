//go:build linux

package main

import (
	"errors"
	"log/slog"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
)

// copyOf copies a checkpoint into a new store.
func copyOf(t *testing.T, source string, flags ...string) string {
	t.Helper()
	store := filepath.Join(t.TempDir(), "a copy")
	call(t, 0, append(line("cp", source, store), flags...), "copied ")
	call(t, 0, line("verify", store))
	return store
}

// refuseCopy makes sure that a copy fails, and creates nothing.
func refuseCopy(t *testing.T, code exitCode, source, says string, flags ...string) {
	t.Helper()
	store := filepath.Join(t.TempDir(), "a copy")
	call(t, code, append(line("cp", source, store), flags...), says)
	if exists(store) {
		t.Errorf("ckpt cp %q failed, and left a store", flags)
	}
}

func restoreFrom(t *testing.T, dir string, vars ...ckpt.Var) (step int) {
	t.Helper()
	store, err := ckpt.Open(dir, ckpt.Options{ReadOnly: true, Logger: slog.New(slog.DiscardHandler)})
	check(t, err)
	step, err = store.Restore(vars...)
	check(t, err)
	check(t, store.Close())
	return step
}

func newestManifest(t *testing.T, store string) *format.Manifest {
	t.Helper()
	sequences, err := directory.Store{FS: vfs.Default, Dir: store}.List()
	check(t, err)
	m, _, err := directory.ReadManifest(vfs.Default, nth(store, sequences[0]))
	check(t, err)
	return m
}

func TestCopyFixturesIntoEveryLayout(t *testing.T) {
	fixtures, err := filepath.Glob("../../tests/testdata/format/v*/*/ckpt-00000002")
	if err != nil || len(fixtures) < 6 {
		t.Fatal(fixtures, err)
	}
	for i, fixture := range fixtures {
		source := filepath.Dir(fixture)
		absolute, _ := filepath.Abs(source)
		want := newestManifest(t, source)
		for j, name := range []string{"", "node", "shared", "hdf5"} {
			var flags []string
			if name != "" {
				flags = line("--layout", name, "--compress", []string{"none", "zstd"}[(i+j)%2])
			}
			store := copyOf(t, source, flags...)
			call(t, 0, line("diff", source, store))
			m := newestManifest(t, store)
			parent := format.Parent{Sequence: 2, Attempt: want.Attempt, Step: want.Step, Store: absolute}
			if *m.Parent != parent || m.Attempt == want.Attempt || m.Incremental || m.Ranks != want.Ranks || m.Step != want.Step ||
				m.ProgramVersion != want.ProgramVersion || !reflect.DeepEqual(m.Attrs, want.Attrs) || !reflect.DeepEqual(m.Arrays, want.Arrays) ||
				m.Layout != name && (name != "" || m.Layout != want.Layout) {
				t.Errorf("%s %q: the manifest is\n%+v\nand the source's\n%+v", source, flags, m, want)
			}
		}
	}
}

func TestCommandsTakeAGraphWithItsSlices(t *testing.T) {
	type mesh struct{ X []float64 }
	x := fill(1000, func(i int) float64 { return float64(i) })
	source := save(t, ckpt.Graph("a", &mesh{x}), ckpt.Graph("b", &mesh{x}))
	call(t, 0, line("show", source), "Go graph", "a[]float64")
	store := copyOf(t, source, "--drop", "a", "--rename", "b=c")
	s, err := ckpt.Open(store, ckpt.Options{ReadOnly: true})
	check(t, err)
	var got mesh
	_, err = s.Restore(ckpt.Graph("c", &got))
	check(t, errors.Join(err, s.Close()))
	if arrays := newestManifest(t, store).Arrays; len(arrays) != 4 || !slices.Equal(got.X, x) {
		t.Errorf("the copy has the arrays %v, or other values", arrays)
	}
	x[7] += 0.25
	changed := save(t, ckpt.Graph("a", &mesh{x}), ckpt.Graph("b", &mesh{x}))
	call(t, 1, line("diff", source, changed), "a[]float64")
	call(t, 1, line("diff", source, changed, "b"), "b[]float64")
	call(t, 0, line("diff", "--atol", "0.5", source, changed))
	for flag, text := range map[string]string{
		"--drop=a[]float64": "without the graph", "--rename=a[]float64=x": "without the graph",
		"--rename=b=a[]x": "would belong", "--tolerance=0.5": "no variable", "--tolerance=a[]float64=0.5": "part of the graph",
	} {
		call(t, exitUsage, line("cp", flag, source, t.TempDir()), text)
	}

	type star struct{ ID int64 }
	stars := fill(1000, func(i int) star { return star{int64(i)} })
	rising := save(t, ckpt.Graph("g", &stars), ckpt.Rows("rows", &stars))
	slices.Reverse(stars)
	call(t, 1, line("diff", "--id", "ID", rising, save(t, ckpt.Graph("g", &stars), ckpt.Rows("rows", &stars))), "g[]star: differs", "1 different")
}

// The array is larger than a slab, and its bricks cut across the rows of an HDF5 file.
func TestCopyChangesCompression(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	u, noise := fill(130*100*101, func(i int) float64 { return float64(i / 7) }), fill(300_001, func(int) uint64 { return random.Uint64() })
	source := saveSteps(t, ckpt.Options{Compress: ckpt.CompressZstd}, 1, func(int) []ckpt.Var {
		return []ckpt.Var{whole("u", u, 130, 100, 101), ckpt.Rows("noise", &noise)}
	})
	_, before := chunksOf(t, nth(source, 1))
	if _, after := chunksOf(t, nth(copyOf(t, source, "--layout", "shared"), 1)); before["u"].Codec == format.Raw || after["u"].Sum != before["u"].Sum {
		t.Errorf("the chunk %+v became %+v", before["u"], after["u"])
	}
	store := source
	for _, hop := range []struct {
		flags      string
		compressed bool
	}{{"--layout HDF5", false}, {"--compress zstd", true}, {"--layout shared", true}, {"--compress none", false}} {
		store = copyOf(t, store, strings.Fields(hop.flags)...)
		if m := newestManifest(t, store); m.Stored < m.Bytes != hop.compressed {
			t.Errorf("%s: %d bytes are stored as %d", hop.flags, m.Bytes, m.Stored)
		}
	}
	call(t, 0, line("diff", source, store))
}

func TestCopyWithinAStore(t *testing.T) {
	store := saveSteps(t, ckpt.Options{}, 3, fields)
	t.Setenv("CKPT_KEEP", "1")
	t.Setenv("CKPT_LAYOUT", "nonsense")
	c := callJSON[copied](t, 0, "cp", "--step", "1", "--set-step", "010", store, store+"/.")
	t.Setenv("CKPT_LAYOUT", "")
	var now float64
	if step := restoreFrom(t, store, ckpt.Value("time", &now)); step != 10 || now != 0.5 || c.Path != nth(store, 4) {
		t.Errorf("restored step %d at time %v after %+v", step, now, c)
	}
	if parent := newestManifest(t, store).Parent; parent.Sequence != 1 || parent.Store != "" || !exists(nth(store, 1)) || !exists(nth(store, 2)) {
		t.Errorf("the parent is %+v, or a checkpoint was pruned", parent)
	}
	call(t, 0, line("rollback", "--step", "2", store))
	call(t, 0, line("cp", "--step", "3", store, store))
	if step := restoreFrom(t, store, ckpt.Value("time", &now)); step != 3 {
		t.Errorf("after a rollback and a copy of step 3, restored step %d", step)
	}
	call(t, exitUsage, line("cp", store, nth(store, 1)), "one checkpoint")
	call(t, exitUsage, line("cp", store, nth(store, 9)), "one checkpoint")
	call(t, exitUsage, line("cp", store, filepath.Join(nth(store, 1), "study", "checkpoints")), "one checkpoint")
	call(t, exitUsage, line("cp", store, filepath.Dir(store)), "not a store")

	job, err := ckpt.Open(store, ckpt.Options{Logger: slog.New(slog.DiscardHandler)})
	check(t, err)
	call(t, exitFailed, line("cp", store, store), "is held by")
	check(t, job.Close())
}

func TestCopyDropsAndRenames(t *testing.T) {
	source := save(t, shareOf(0, 1)...)
	store := copyOf(t, source, "--drop", "blocks,rank", "--rename", "keyed=rows", "--rename", "rows=a=b", "--drop", "config")
	var names []string
	for _, a := range newestManifest(t, store).Arrays {
		names = append(names, a.Name+":"+string(a.Part))
	}
	slices.Sort(names)
	if strings.Join(names, " ") != "a=b: a=b:ends flow/u: rows: rows:keys" {
		t.Errorf("the arrays are %q", names)
	}
	call(t, 0, line("diff", source, copyOf(t, store, "--rename", "a=b=rows", "--rename", "rows=keyed"), "rows", "keyed", "flow/u"))
	for flags, says := range map[string]string{
		"--drop absent": "no such variable", "--rename rows": "OLD=NEW", "--rename rows=": "a name has", "--rename rows=keyed": "both be named",
		"--rename rows=a --rename rows=b": "twice", "--drop rows --rename rows=a": "dropped", "--rename rows=ckpt.files": "reserved",
		"--layout hdf5 --rename rows=flow": "a group", "--layout tape": "choose one", "--compress gzip": "choose one", "--set-step x": "set-step",
		"--set rows=1": "not a Value", "--set rank=1": "not a Value", "--replace config=a.npy": "not numbers", "--replace rows=absent.npy": "no such file",
	} {
		refuseCopy(t, exitUsage, source, says, strings.Fields(flags)...)
	}
}

func TestCopySetsValues(t *testing.T) {
	type config struct {
		Name   string
		Rates  map[string]float64
		Levels []int8
	}
	var s struct {
		Dt     float32
		Count  uint64
		Title  string
		Probe  particle
		Config config
	}
	vars := []ckpt.Var{
		ckpt.Value("dt", &s.Dt), ckpt.Value("dt.count", &s.Count), ckpt.Value("title", &s.Title), ckpt.Value("probe", &s.Probe), ckpt.Value("config", &s.Config),
	}
	s.Probe, s.Config = particleAt(3), config{"run", map[string]float64{"a": 1, "b": 2}, []int8{1, 2}}
	source, want := save(t, vars...), s
	var flags []string
	for _, setting := range []string{
		"dt=0.1", "dt.count=18446744073709551615", "title=a=b, c", "probe.Alive=TRUE", "probe.Pos[2]=-inf", "probe.Psi=1-2j", "probe.ID=-1e3",
		"config.Rates.b=2.5", "config.Levels[1]=-0128",
	} {
		flags = append(flags, "--set", setting)
	}
	want.Dt, want.Count, want.Title = 0.1, math.MaxUint64, "a=b, c"
	want.Probe, want.Config = particle{true, [3]float64{3, 0.5, math.Inf(-1)}, 1 - 2i, -1000}, config{"run", map[string]float64{"a": 1, "b": 2.5}, []int8{1, -128}}
	store := copyOf(t, source, flags...)
	restoreFrom(t, store, vars...)
	if !reflect.DeepEqual(s, want) {
		t.Errorf("restored %+v, want %+v", s, want)
	}
	restoreFrom(t, copyOf(t, store, "--set", "title=", "--layout", "hdf5"), vars...)
	if s.Title != "" {
		t.Errorf("restored the title %q", s.Title)
	}
	for setting := range strings.FieldsSeq(`dt dt= dt=1e39 dt=1e-60 dt=fast dt[0]=1 dt.count=-1 dt.count=1.5 dt.count=18446744073709551616 dt.count=inf
		probe=1 probe.ID=32768 probe.Alive=2 probe.Pos=1 probe.Pos[3]=1 probe.Pos[-1]=1 probe.Mass=1 title.x=1 config.Name=x config.Rates.c=1 absent=1`) {
		refuseCopy(t, exitUsage, source, "cannot set", "--set", setting)
	}
}

func TestCopyReplacesArrays(t *testing.T) {
	const n = 1500 // makes u larger than a cube of the transposition
	dir := t.TempDir()
	python(t, dir, `
u = np.arange(1500 * 1501).reshape(1500, 1501)
np.save("u.npy", np.asfortranarray(u.astype(">f8")))
np.save("pos.npy", np.arange(12, dtype="f4").reshape(3, 4).T)
np.save("sparse.npy", np.arange(20, dtype="i2").reshape(4, 5))
np.save("long.npy", np.arange(20).reshape(4, 5))
np.save("half.npy", np.zeros((4, 5), "f2"))
np.save("object.npy", np.zeros((4, 5), object))
open("short.npy", "wb").write(open("sparse.npy", "rb").read()[:-1])
open("text.npy", "w").write("1 2 3")
fields = [("ID", ">i2"), ("Psi", ">c8"), ("Alive", "?"), ("Pos", ">f8", (3,))]
np.save("rows.npy", np.array([(-i, 1 + i * 1j, i % 2 == 0, (i, 0.5, -1)) for i in range(5)], np.dtype(fields, align=True)))
np.save("extra.npy", np.zeros(5, fields + [("é", "f8")]))
`)
	u, pos, rows, part := make([]float64, n*(n+1)), make([][3]float64, 4), make([]particle, 5), make([]int32, 4)
	vars := []ckpt.Var{
		whole("u", u, n, n+1), ckpt.Rows("pos", &pos), ckpt.Rows("rows", &rows),
		ckpt.Array("sparse", part, []int{4, 5}, layout.Box{Offset: []int{1, 2}, Size: []int{2, 2}}).Sparse(),
	}
	source := save(t, vars...)
	var flags []string
	for _, name := range []string{"u", "pos", "rows", "sparse"} {
		flags = append(flags, "--replace", name+"="+filepath.Join(dir, name+".npy"))
	}
	store := copyOf(t, source, flags...)
	restoreFrom(t, store, vars...)
	if !slices.Equal(u, fill(len(u), func(i int) float64 { return float64(i) })) || !slices.Equal(rows, fill(5, particleAt)) ||
		!slices.Equal(pos, [][3]float64{{0, 4, 8}, {1, 5, 9}, {2, 6, 10}, {3, 7, 11}}) || !slices.Equal(part, []int32{7, 8, 12, 13}) {
		t.Errorf("restored %v, %v, %v and %v", u[:5], pos, rows, part)
	}
	exported := filepath.Join(dir, "exported.npy")
	call(t, 0, line("export", store, "rows", "-o", exported))
	call(t, 0, line("diff", store, copyOf(t, source, "--replace", "rows="+exported, "--drop", "u", "--layout", "hdf5"), "rows"))
	for file, says := range map[string]string{
		"pos": "shape [4 3]", "long": "without loss", "half": `"<f2"`, "object": `"|O"`, "short": "39 bytes", "text": "not a .npy file",
	} {
		refuseCopy(t, exitUsage, source, says, "--replace", "sparse="+filepath.Join(dir, file+".npy"))
	}
	refuseCopy(t, exitUsage, source, "é float64", "--replace", "rows="+filepath.Join(dir, "extra.npy"))
}

func TestCopyOfADamagedCheckpoint(t *testing.T) {
	source := saveSteps(t, ckpt.Options{Compress: ckpt.CompressZstd}, 1, fields)
	m, chunks := chunksOf(t, nth(source, 1))
	path := filepath.Join(nth(source, 1), m.Files[0].Name)
	data, err := os.ReadFile(path)
	check(t, err)
	data[chunks["v"].Offset+9]++
	check(t, os.WriteFile(path, data, 0o666))
	for _, name := range []string{"node", "shared", "hdf5"} {
		refuseCopy(t, exitDamaged, source, `variable "v"`, "--layout", name)
	}
	call(t, 0, line("diff", source, copyOf(t, source, "--drop", "v"), "u", "w", "time"))
}

// A fillingFS is a disk that has room for some more writes. It calls look before each.
type fillingFS struct {
	vfs.FS
	writes *int
	look   func()
}

type fillingFile struct {
	vfs.File
	disk fillingFS
}

func (d fillingFS) Open(path string, mode vfs.Mode) (vfs.File, error) {
	f, err := d.FS.Open(path, mode)
	return fillingFile{f, d}, err
}

func (f fillingFile) Pwrite(data []byte, offset int64) (int, error) {
	f.disk.look()
	*f.disk.writes--
	if *f.disk.writes < 0 {
		return 0, syscall.ENOSPC
	}
	return f.File.Pwrite(data, offset)
}

func TestCopyIsWholeOrAbsent(t *testing.T) {
	source, store := saveSteps(t, ckpt.Options{}, 2, fields), saveSteps(t, ckpt.Options{}, 1, fields)
	disk, writes := directory.Store{FS: vfs.Default, Dir: store}, 0
	// What is on the disk before a write is what a kill would leave.
	useFS(t, fillingFS{vfs.Default, &writes, func() {
		sequences, _ := disk.List()
		for _, sequence := range sequences {
			if _, _, err := directory.ReadManifest(disk.FS, disk.Path(sequence)); err != nil {
				t.Error(err)
			}
		}
	}})
	for room := 0; ; room++ {
		var out strings.Builder
		writes = room
		code := execute(line("cp", source, store), &out, &out)
		call(t, 0, line("verify", store))
		if step := newestManifest(t, store).Step; code == 0 && step == 2 && room > 2 {
			break
		} else if code != exitFailed || step != 1 || !strings.Contains(out.String(), "no space") {
			t.Fatalf("with room for %d writes: exit code %d, step %d: %s", room, code, step, &out)
		}
	}
	call(t, 0, line("diff", source, store))
}
