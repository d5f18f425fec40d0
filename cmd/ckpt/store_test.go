//go:build linux

package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/cli/inspect"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
)

func whole[T any](name string, data []T, shape ...int) ckpt.Var {
	return ckpt.Array(name, data, shape, layout.Whole(shape))
}

func fill[T any](n int, value func(int) T) []T {
	data := make([]T, n)
	for i := range data {
		data[i] = value(i)
	}
	return data
}

func fields(step int) []ckpt.Var {
	wave := func(k int) []float64 {
		return fill(40*50, func(i int) float64 { return math.Sin(float64(i*k) / 300) })
	}
	now := float64(step) / 2
	return []ckpt.Var{whole("u", wave(step), 40, 50), whole("v", wave(-1), 40, 50), whole("w", wave(-2), 40, 50), ckpt.Value("time", &now)}
}

func nth(store string, sequence int) string { return directory.Store{Dir: store}.Path(sequence) }

// chunksOf returns the manifest in a directory, and a chunk of each variable.
func chunksOf(t *testing.T, dir string) (*format.Manifest, map[string]format.Chunk) {
	t.Helper()
	src, err := inspect.Checkpoint{FS: vfs.Default, Dir: dir}.Open()
	check(t, err)
	chunks := map[string]format.Chunk{}
	check(t, src.ReadBlocks(0, 0, 1, func(block []format.Chunk) error {
		for _, c := range block {
			chunks[src.Manifest.Arrays[c.Array].Name] = c
		}
		return nil
	}))
	return src.Manifest, chunks
}

func rewrite(t *testing.T, dir string, change func(*format.Manifest)) {
	t.Helper()
	m, _ := chunksOf(t, dir)
	change(m)
	data, err := format.EncodeManifest(m)
	check(t, err)
	check(t, os.WriteFile(filepath.Join(dir, directory.ManifestName), data, 0o666))
}

func TestListAndShow(t *testing.T) {
	inEveryLayout(t, func(t *testing.T, opts ckpt.Options) {
		store := saveSteps(t, opts, 2, fields)
		check(t, os.Mkdir(nth(store, 3)+".partial", 0o777))
		list := callJSON[[]inspect.Summary](t, 0, "ls", store)
		if len(list) != 3 || list[1].Step != 2 || list[1].Layout != string(opts.Layout) || list[1].Bytes != 48008 || list[1].Health != inspect.OK || list[2].Health != inspect.Partial {
			t.Errorf("ls gave %+v", list)
		}
		call(t, 0, line("ls", nth(store, 1)+"/"), "TIER", "main", "ckpt-00000001")
		call(t, 0, line("show", store), "ckpt-00000002", "[40 50]", "float64 = 1\n")
		call(t, 0, line("show", store, "--step", "1"), "float64 = 0.5\n")
		call(t, exitFailed, line("show", store, "--step", "9"), "no checkpoint of step 9")
		call(t, 0, line("verify", store), "(step 1): ok", "(step 2): ok")
	})
}

func TestVerifyNamesEachDamagedVariable(t *testing.T) {
	inEveryLayout(t, func(t *testing.T, opts ckpt.Options) {
		store := saveSteps(t, opts, 2, fields)
		dir := nth(store, 1)
		m, chunks := chunksOf(t, dir)
		for _, name := range []string{"u", "w"} {
			check(t, testkit.Flip(filepath.Join(dir, m.Files[chunks[name].File].Name), chunks[name].Offset+9))
		}
		verdicts := callJSON[[]inspect.Verdict](t, exitDamaged, "verify", "--no-mark", store)
		var named []string
		for _, p := range verdicts[0].Problems {
			named = append(named, p.Variable)
			if p.File != m.Files[chunks["u"].File].Name {
				t.Errorf("blamed file %s", p.File)
			}
		}
		slices.Sort(named)
		if !slices.Equal(named, line("u", "w")) || verdicts[0].Chunks != 2 || verdicts[0].Marked || verdicts[1].Health != inspect.OK {
			t.Errorf("verify gave %+v", verdicts)
		}
		call(t, exitDamaged, line("diff", dir, store), `variable "u"`)
		output := filepath.Join(t.TempDir(), "u.npy")
		call(t, exitDamaged, line("export", dir, "u", "-o", output))
		if left, _ := os.ReadDir(filepath.Dir(output)); len(left) > 0 {
			t.Errorf("a failed export left %v", left)
		}
		call(t, exitDamaged, line("verify", dir), "damaged, and marked")
		call(t, 0, line("ls", store), "damaged", "marked: ")
	})
}

func TestVerifyChecksEveryByte(t *testing.T) {
	inEveryLayout(t, func(t *testing.T, opts ckpt.Options) {
		dir := nth(saveSteps(t, opts, 1, func(int) []ckpt.Var { return []ckpt.Var{whole("u", []int32{1, 2, 3}, 3)} }), 1)
		m, chunks := chunksOf(t, dir)
		s, c := m.Index[0], chunks["u"]
		ranges := append(slices.Clone(m.Extras), s.Extent, format.Extent{File: s.File, Offset: s.Offset + s.Length, Length: 20},
			format.Extent{File: c.File, Offset: c.Offset, Length: c.End() - c.Offset})
		for _, e := range ranges {
			path := filepath.Join(dir, m.Files[e.File].Name)
			for _, offset := range []int64{e.Offset, e.Offset + e.Length/2, e.Offset + e.Length - 1} {
				check(t, testkit.Flip(path, offset))
				call(t, exitDamaged, line("verify", "--no-mark", dir), m.Files[e.File].Name)
				check(t, testkit.Flip(path, offset))
			}
		}
		call(t, 0, line("verify", dir))
	})
}

func TestBrokenCheckpoints(t *testing.T) {
	data := func(dir string) string { return testkit.Glob(dir, "*.dat")[0] }
	manifest := func(dir string) string { return filepath.Join(dir, directory.ManifestName) }
	for name, c := range map[string]struct {
		spoil func(dir string) error
		code  exitCode
		text  string
	}{
		"truncated data":     {func(dir string) error { return os.Truncate(data(dir), 100) }, exitDamaged, "has 100 bytes"},
		"missing data":       {func(dir string) error { return os.Remove(data(dir)) }, exitDamaged, "no such file"},
		"truncated manifest": {func(dir string) error { return os.Truncate(manifest(dir), 100) }, exitDamaged, "checksum mismatch"},
		"missing manifest":   {func(dir string) error { return os.Remove(manifest(dir)) }, exitDamaged, "manifest.json"},
		"foreign manifest":   {func(dir string) error { return os.WriteFile(manifest(dir), []byte("{}"), 0o666) }, exitDamaged, "not a ckpt manifest"},
		"newer format": {func(dir string) error {
			rewrite(t, dir, func(m *format.Manifest) { m.Version = format.NewestVersion + 1 })
			return nil
		}, exitNewer, "needs a newer ckpt"},
		"false shapes": {func(dir string) error {
			rewrite(t, dir, func(m *format.Manifest) {
				m.Arrays[0].Shape[0], m.Arrays[1].Shape[0] = 2, 1<<40
			})
			return nil
		}, exitDamaged, "the index lists"},
	} {
		t.Run(name, func(t *testing.T) {
			store := saveSteps(t, ckpt.Options{}, 1, fields)
			check(t, c.spoil(nth(store, 1)))
			t.Chdir(t.TempDir())
			for _, args := range [][]string{
				{"show", store}, {"diff", store, store}, {"export", store, "u"}, {"plot", store, "u"}, {"verify", store},
			} {
				call(t, c.code, args, c.text)
			}
			call(t, 0, line("ls", store), c.text)
			call(t, 0, line("du", store))
			if marked := exists(filepath.Join(nth(store, 1), "damaged.txt")); marked != (c.code == exitDamaged) {
				t.Errorf("marked: %v", marked)
			}
		})
	}
}

func TestVerifyFindsAnOverlapThatCancelsAHole(t *testing.T) {
	half := func(first int) ckpt.Var {
		return ckpt.Array("u", make([]int64, 4), []int{8}, grid.Span(first, first+4))
	}
	dir := nth(save(t, half(0), half(4)), 1)
	src, err := inspect.Checkpoint{FS: vfs.Default, Dir: dir}.Open()
	check(t, err)
	chunks, err := src.IndexPart(0, 1)
	check(t, err)
	chunks[0].File, chunks[1].File = 1, 1 // a stored entry names its file by generation
	chunks[1].Box = grid.Span(3, 7)
	index, section := format.EncodeSection([][]byte{format.EncodeBlock(chunks)})
	rewrite(t, dir, func(m *format.Manifest) { m.Index[0].Sum = section.Sum })
	f, err := vfs.Default.Open(src.Path(0), vfs.Write)
	check(t, err)
	check(t, vfs.Seal(f, vfs.WriteFull(f, index, src.Manifest.Index[0].Offset)))
	call(t, exitDamaged, line("verify", dir), `variable "u"`, "does not list each cell once")
}

func TestIndexBlockLargerThanOneRead(t *testing.T) {
	const n = 80000
	store := save(t, fill(n, func(i int) ckpt.Var {
		return ckpt.Array("u", []int{i}, []int{n}, layout.Box{Offset: []int{i}, Size: []int{1}})
	})...)
	call(t, 0, line("verify", store), "80000 chunks")
	call(t, 0, line("diff", store, save(t, whole("u", fill(n, func(i int) int { return i }), n))), "1 equal")
}

func TestLocalTier(t *testing.T) {
	t.Setenv("CKPT_LOCAL_DIR", t.TempDir())
	t.Setenv("CKPT_FLUSH_EVERY", "1")
	store := saveSteps(t, ckpt.Options{}, 1, fields)
	if list := callJSON[[]inspect.Summary](t, 0, "ls", store); len(list) != 1 || !strings.HasSuffix(list[0].Tier, "), main") || list[0].Health != inspect.OK {
		t.Errorf("ls gave %+v", list)
	}
	check(t, os.WriteFile(nth(store, 1)+".suspect", nil, 0o666))
	call(t, 0, line("ls", store), "suspect")
	check(t, errors.Join(os.Remove(nth(store, 1)+".suspect"), os.RemoveAll(nth(store, 1))))
	for _, path := range line(store, nth(store, 1)+".local") {
		call(t, 0, line("ls", path), "  local\n")
		call(t, 0, line("show", path), os.Getenv("CKPT_LOCAL_DIR"), "[40 50]")
		for _, args := range [][]string{{"verify", path}, {"diff", path, path}, {"export", path, "u"}} {
			call(t, exitFailed, args, "ckscavenge")
		}
	}
}

func TestOtherDirectories(t *testing.T) {
	dir := t.TempDir()
	call(t, 0, line("ls", dir), "no checkpoints")
	call(t, exitFailed, line("verify", dir), "no checkpoint")
	call(t, exitFailed, line("ls", filepath.Join(dir, "absent")), "no such file")
	check(t, os.WriteFile(filepath.Join(dir, directory.ManifestName), []byte(`{"name": "a web page"}`), 0o666))
	call(t, exitFailed, line("ls", filepath.Join(dir, directory.ManifestName)), "not a directory")
	call(t, exitDamaged, line("verify", dir), "not a ckpt manifest")
	if exists(filepath.Join(dir, "damaged.txt")) {
		t.Error("verify wrote in a foreign directory")
	}
	moved := filepath.Join(t.TempDir(), "best so far")
	check(t, os.Rename(nth(saveSteps(t, ckpt.Options{}, 1, fields), 1), moved))
	call(t, 0, line("verify", moved), ": ok")
	call(t, exitFailed, line("prune", "--keep", "1", moved), "not in a store")
}

// A hookedFS calls a function before it opens a file.
type hookedFS struct {
	vfs.FS
	hook func(path string)
}

func (h hookedFS) Open(path string, mode vfs.Mode) (vfs.File, error) {
	h.hook(path)
	return h.FS.Open(path, mode)
}

func useFS(t *testing.T, fsys vfs.FS) {
	old := vfs.Default
	vfs.Default = fsys
	t.Cleanup(func() { vfs.Default = old })
}

func TestPrunedMeanwhileIsNotDamage(t *testing.T) {
	store := saveSteps(t, ckpt.Options{}, 2, fields)
	useFS(t, hookedFS{vfs.Default, func(path string) {
		if filepath.Dir(path) == nth(store, 1) && strings.HasSuffix(path, ".dat") {
			_ = os.Rename(nth(store, 1), nth(store, 1)+".pruned") // only the first call finds it
		}
	}})
	call(t, 0, line("verify", store), "(step 1): pruned", "(step 2): ok")
}

func TestPrune(t *testing.T) {
	store := saveSteps(t, ckpt.Options{}, 4, fields)
	left := func(want ...int) {
		t.Helper()
		if got, err := (directory.Store{FS: vfs.Default, Dir: store}).List(); err != nil || !slices.Equal(got, want) {
			t.Fatalf("the store holds %v (%v), want %v", got, err, want)
		}
	}
	partial := nth(store, 5) + ".partial"
	check(t, os.Mkdir(partial, 0o777))
	call(t, 0, line("prune", "--keep", "2", "--dry-run", store), "would remove "+nth(store, 1), "would remove "+nth(store, 2))
	call(t, 0, line("prune", "--keep", "2", nth(store, 3)), "removed nothing")
	left(4, 3, 2, 1)
	call(t, 0, line("prune", "--keep", "2", nth(store, 2)), "removed "+nth(store, 2))
	left(4, 3, 1)

	check(t, os.Truncate(testkit.Glob(nth(store, 4), "*.dat")[0], 1))
	call(t, exitDamaged, line("prune", "--keep", "1", store), "nothing was pruned")
	left(4, 3, 1)
	call(t, exitDamaged, line("verify", store))
	call(t, 0, line("prune", "--keep", "1", store))
	left(4, 3)
	if !exists(partial) || len(testkit.Glob(store, "*.pruned")) > 0 {
		t.Errorf("the store holds %v", testkit.Glob(store, "*"))
	}
}

func TestZeroPaddedNumbersAreDecimal(t *testing.T) {
	store := saveSteps(t, ckpt.Options{}, 10, func(step int) []ckpt.Var { return []ckpt.Var{ckpt.Value("n", &step)} })
	call(t, 0, line("show", "--step", "0010", store), "ckpt-00000010")
	call(t, 0, line("show", "--step", " 0009\r", store), "ckpt-00000009")
	call(t, 0, line("prune", "--keep", "010", store), "removed nothing")
	call(t, 0, line("interval", "--cost", "1s", "--node-mtbf", "100s", "--nodes", "010"), "MTBF      10 s")
}

func TestDotDotAfterALinkPrunesNoOtherStore(t *testing.T) {
	meant, other := saveSteps(t, ckpt.Options{}, 2, fields), saveSteps(t, ckpt.Options{}, 2, fields)
	link := filepath.Join(filepath.Dir(other), "latest")
	check(t, os.Symlink(meant, link))
	call(t, 0, line("prune", "--keep", "1", link+"/../"+filepath.Base(meant)))
	if exists(nth(meant, 1)) || !exists(nth(other, 1)) {
		t.Errorf("left %v and %v", testkit.Glob(meant, "ckpt-*"), testkit.Glob(other, "ckpt-*"))
	}
}

func TestEmptyStoreNamedLikeACheckpoint(t *testing.T) {
	store := filepath.Join(t.TempDir(), "ckpt-20300131")
	check(t, os.Rename(saveSteps(t, ckpt.Options{}, 0, nil), store))
	call(t, 0, line("halt", store), "writes "+store+" to")
	call(t, exitFailed, line("verify", store), "no checkpoint")
}

func TestOutputSparesWhatCannotBeRead(t *testing.T) {
	store := saveSteps(t, ckpt.Options{LocalDir: t.TempDir()}, 4, fields)
	moved := filepath.Join(t.TempDir(), "from a later release")
	rewrite(t, nth(store, 1), func(m *format.Manifest) { m.Version = format.NewestVersion + 1 })
	check(t, errors.Join(os.Rename(nth(store, 1), moved), os.Rename(nth(store, 2), nth(store, 2)+".partial"),
		os.Remove(filepath.Join(nth(store, 2)+".partial", directory.ManifestName)), os.Truncate(filepath.Join(nth(store, 3), directory.ManifestName), 9)))
	for _, path := range line(nth(store, 4)+".local", testkit.Glob(moved, "*.dat")[0],
		testkit.Glob(nth(store, 2)+".partial", "*.dat")[0], testkit.Glob(nth(store, 3), "*.dat")[0]) {
		call(t, exitUsage, line("plot", store, "u", "-o", path), "will not replace")
	}
}

func TestDuCountsSharedFilesOnce(t *testing.T) {
	store := saveSteps(t, ckpt.Options{Incremental: ckpt.On}, 3, fields)
	var distinct []os.FileInfo
	var bytes int64
	paths := testkit.Glob(store, "ckpt-*", "*")
	for _, path := range paths {
		info, err := os.Stat(path)
		check(t, err)
		if !slices.ContainsFunc(distinct, func(seen os.FileInfo) bool { return os.SameFile(seen, info) }) {
			distinct, bytes = append(distinct, info), bytes+info.Size()
		}
	}
	if u := callJSON[[]inspect.Usage](t, 0, "du", store)[0]; u.Checkpoints != 3 || u.Files != len(distinct) || u.Bytes != bytes || u.Files == len(paths) {
		t.Errorf("du gave %+v; there are %d names for %d files of %d bytes", u, len(paths), len(distinct), bytes)
	}
	call(t, exitFailed, line("du", store, store+"?", nth(store, 1)), "total", "no such file")
}

func TestUsersTextIsEscaped(t *testing.T) {
	const name = "a\x1b[2J\tb\nc\u202e"
	store := func(x int) string {
		opts := ckpt.Options{Attrs: map[string]string{name: name}}
		return saveSteps(t, opts, 1, func(int) []ckpt.Var { return []ckpt.Var{whole(name, []int{x}, 1)} })
	}
	odd := filepath.Join(t.TempDir(), name)
	check(t, os.Rename(store(1), odd))
	const escaped = `a\x1b[2J\tb\nc\u202e`
	out := fmt.Sprint(call(t, 0, line("show", odd), escaped), call(t, 0, line("verify", odd), escaped),
		call(t, 0, line("du", odd), escaped), call(t, exitDifferent, line("diff", odd, store(2)), escaped+": differs"),
		call(t, exitFailed, line("ls", odd+"?")))
	if strings.ContainsAny(out, "\x1b\t\u202e") {
		t.Errorf("control characters in %q", out)
	}
}
