package faults

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/restart"
)

const tinyState = 300

// saveTwo leaves a variant's store with step 2 alone, and returns its files.
func saveTwo(r *mpitest.Rank, root string, v variant, s *state) (dir string, files []string) {
	dir = filepath.Join(root, v.String())
	store := testkit.Open(r, dir, v.Options())
	r.Check(errors.Join(v.Save(store, 1, s.at(1)...), v.Save(store, 2, s.at(2)...), store.Close()))
	testkit.Once(r, func() { r.Check(os.RemoveAll(filepath.Join(dir, "ckpt-00000001"))) })
	newest := filepath.Join(dir, "ckpt-00000002")
	return dir, append(dataFiles(newest), filepath.Join(newest, directory.ManifestName))
}

var saveAll = mpitest.Define("save all", func(r *mpitest.Rank, root string) {
	for _, v := range variants() {
		_, files := saveTwo(r, root, v, newState(r.World, tinyState))
		r.Report(files)
	}
})

// TestEveryByte alters each byte of a checkpoint in turn. The restore names the
// damaged file or, if it never needs that byte, is exact.
func TestEveryByte(t *testing.T) {
	mpitest.Slow(t)
	out := saveAll.Run(t, threeRanks, t.TempDir())
	s, tally, n := newState(nil, tinyState), counts{}, int(*seed)
	for i, files := range mpitest.ReportsOf[[]string](t, out, 0) {
		// Other files hold gaps, replaced chunks, or structure for other readers.
		dense := variants()[i].Layout == ckpt.LayoutNode && !variants()[i].Incremental
		for _, path := range files {
			data, err := os.ReadFile(path)
			check(t, err)
			for offset := range int64(len(data)) {
				n++
				if n%oneIn(211) != 0 {
					continue
				}
				if !dense && len(bytes.Trim(data[offset&^4095:min(offset|4095+1, int64(len(data)))], "\x00")) == 0 {
					continue // a hole between leaders
				}
				check(t, testkit.Flip(path, offset))
				switch step, err := s.peek(filepath.Dir(filepath.Dir(path)), ckpt.Options{}); {
				case errors.Is(err, ckpt.ErrCorrupt) && strings.Contains(err.Error(), path):
					tally["reported"]++
				case err == nil && step == 2 && !dense && filepath.Base(path) != directory.ManifestName:
					tally["unused"]++
				default:
					t.Fatalf("byte %d of %s: step %d, %v", offset, path, step, err)
				}
				check(t, testkit.Flip(path, offset))
			}
		}
	}
	t.Log(tally)
	if tally["reported"] == 0 {
		t.Error("no damage was reported")
	}
}

// manglings put something else in the place of a file that held data.
var manglings = []struct {
	name   string
	mangle func(path string, data []byte) error
}{
	{"removed", func(string, []byte) error { return nil }},
	{"empty", func(path string, _ []byte) error { return os.WriteFile(path, nil, 0o600) }},
	{"halved", func(path string, data []byte) error { return os.WriteFile(path, data[:len(data)/2], 0o600) }},
	{"a byte short", func(path string, data []byte) error { return os.WriteFile(path, data[:len(data)-1], 0o600) }},
	{"zeroed", func(path string, data []byte) error { return os.WriteFile(path, make([]byte, len(data)), 0o600) }},
	{"all ones", func(path string, data []byte) error {
		return os.WriteFile(path, bytes.Repeat([]byte{0xff}, len(data)), 0o600)
	}},
	{"a terabyte long", func(path string, data []byte) error {
		return errors.Join(os.WriteFile(path, data, 0o600), os.Truncate(path, 1<<40))
	}},
	{"a directory", func(path string, _ []byte) error { return os.Mkdir(path, 0o700) }},
	{"a pipe", func(path string, _ []byte) error { return syscall.Mkfifo(path, 0o600) }},
}

func allocated() uint64 {
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return m.TotalAlloc
}

var mangleFiles = mpitest.Define("mangle", func(r *mpitest.Rank, root string) {
	s := newState(r.World, tinyState)
	for _, v := range variants() {
		dir, files := saveTwo(r, root, v, s)
		for _, path := range files {
			data, err := os.ReadFile(path)
			r.Check(err)
			for _, m := range manglings {
				testkit.Once(r, func() { r.Check(errors.Join(os.RemoveAll(path), m.mangle(path, data))) })
				before := allocated()
				_, err := s.peek(dir, ckpt.Options{})
				// A file from an earlier checkpoint may have lost only what is no longer needed.
				exact := err == nil && strings.HasSuffix(path, ".1.dat")
				if used := allocated() - before; used > 32<<20 || !exact && !errors.Is(err, ckpt.ErrCorrupt) {
					r.Fatalf("%s is %s: allocated %d bytes, and got %v", path, m.name, used, err)
				}
				if !exact {
					testkit.SameError(r, r.World, err, ckpt.ErrCorrupt, path)
				}
			}
			testkit.Once(r, func() { r.Check(errors.Join(os.RemoveAll(path), os.WriteFile(path, data, 0o600))) })
		}
		s.holds(r, dir, 2)
	}
})

// TestMangledFiles cuts, removes or replaces each file of a checkpoint.
func TestMangledFiles(t *testing.T) {
	mpitest.Slow(t)
	mangleFiles.Run(t, threeRanks, t.TempDir())
}

// FuzzRestore gives a real checkpoint any manifest, with a true checksum. No
// reader may panic, hang or allocate by what the manifest alone claims.
func FuzzRestore(f *testing.F) {
	dir := f.TempDir()
	s, rows := newState(nil, tinyState), []int32{1, 2, 3}
	vars := append(s.at(1), ckpt.Rows("rows", &rows))
	store, err := ckpt.Open(dir, ckpt.Options{Compress: ckpt.CompressZstd, Logger: silent})
	if err == nil {
		err = errors.Join(store.Save(1, vars...), store.Close())
	}
	path := filepath.Join(dir, "ckpt-00000001", directory.ManifestName)
	manifest, readErr := os.ReadFile(path)
	if err := errors.Join(err, readErr); err != nil {
		f.Fatal(err)
	}
	_, body, _ := bytes.Cut(manifest, []byte(","))
	f.Add(body)
	for _, edit := range [][2]string{
		{`"shape":[3]`, `"shape":[1000000000000]`}, {`"shape":[10,30]`, `"shape":[1000000000000,30],"sparse":true`},
		{`"kind":"array"`, `"kind":"rows"`}, {`"kind":"rows"`, `"kind":"blocks"`}, {`"part":"ends"`, `"part":"keys"`},
		{`"name":"node`, `"name":"../node`}, {`"float64"`, `{"size":0,"fields":[]}`}, {`"form":"plain"`, `"form":"tagged"`},
	} {
		if !bytes.Contains(body, []byte(edit[0])) {
			f.Fatalf("%s is not in %s", edit[0], body)
		}
		f.Add(bytes.Replace(body, []byte(edit[0]), []byte(edit[1]), 1))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		check(t, os.WriteFile(path, fmt.Appendf(nil, `{"xxh3":"%x",%s`, format.Checksum(body), body), 0o600))
		before := allocated()
		store, err := ckpt.Open(dir, ckpt.Options{ReadOnly: true, Logger: silent})
		check(t, err)
		_, err = store.Restore(vars...)
		if err != nil && !errors.Is(err, ckpt.ErrCorrupt) && !errors.Is(err, ckpt.ErrMismatch) && !errors.Is(err, ckpt.ErrVersion) {
			t.Errorf("an error of no known kind: %v", err)
		}
		check(t, store.Close())
		if c, err := restart.Open(dir); err == nil {
			_ = c.Verify() // any verdict will do
		}
		if used := allocated() - before; used > 64<<20 {
			t.Errorf("allocated %d bytes", used)
		}
	})
}
