package format

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/layout"
)

func sampleChunks() []Chunk {
	raw, packed := Checksum([]byte("raw")), Checksum([]byte("packed"))
	return []Chunk{
		{Box: layout.Box{Offset: []int{0, 0}, Size: []int{2, 8}}, File: 7, Length: 128, Pad: 3968, Sum: raw, RawSum: raw},
		{Box: layout.Box{Offset: []int{2, 0}, Size: []int{2, 8}}, File: 6, Offset: 4096, Length: 50, Codec: Raw + 1, Sum: packed, RawSum: raw},
	}
}

// sample returns a manifest and the bytes of its one section.
func sample() (*Manifest, []byte) {
	data, section := EncodeSection([][]byte{EncodeBlock(sampleChunks()), nil})
	section.Offset, section.Files = 4096, []int{0, 1}
	return &Manifest{
		Version: BaseVersion, Sequence: 7, Attempt: "A", Step: 20, Ranks: 2, Layout: "node",
		Attrs:  map[string]string{"note": "<é\n>"},
		Arrays: []layout.Array{{Name: "u", Kind: layout.KindArray, Type: &layout.Type{Class: layout.Int, Size: 8}, Shape: []int{4, 8}}},
		Files:  []File{{Name: "new", Size: 4096 + int64(len(data)), Generation: 7}, {Name: "old", Size: 8192, Generation: 6}},
		Index:  []Section{section},
	}, data
}

func encode(t testing.TB, m *Manifest) []byte {
	t.Helper()
	data, err := EncodeManifest(m)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// sign gives the members of a manifest a true checksum.
func sign(body []byte) []byte { return append(header(body), body...) }

func TestRoundTrip(t *testing.T) {
	want, section := sample()
	m, err := DecodeManifest(encode(t, want), "path")
	if diff := cmp.Diff(want, m); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
	s := &m.Index[0]
	blocks, err := DecodeTable(section[:s.Length], m, s)
	if err != nil || len(blocks) != 2 || blocks[1].Length != 0 {
		t.Fatal(blocks, err)
	}
	chunks, err := DecodeBlock(nil, section[blocks[0].Offset-s.Offset:][:blocks[0].Length], m, s)
	wantChunks := sampleChunks()
	wantChunks[0].File, wantChunks[1].File = 0, 1
	if diff := cmp.Diff(wantChunks, chunks); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
}

func TestAnyFlippedBitOrCutIsDamage(t *testing.T) {
	m, _ := sample()
	data := encode(t, m)
	for i := range data {
		altered := [][]byte{data[:i]}
		for bit := range 8 {
			altered = append(altered, bytes.Clone(data))
			altered[bit+1][i] ^= 1 << bit
		}
		for _, a := range altered {
			if _, err := DecodeManifest(a, "the/path"); !errors.Is(err, errs.ErrCorrupt) || !strings.Contains(err.Error(), "the/path") {
				t.Fatalf("%s: got %v", a, err)
			}
		}
	}
}

func TestNewerVersionIsNotDamage(t *testing.T) {
	newer := fmt.Sprintf(`"version":%d}`, NewestVersion+1)
	for _, body := range []string{newer, `"arrays":7,` + newer, `"files":[` + strings.Repeat("{},", 1<<17) + `{}],` + newer} {
		if _, err := DecodeManifest(sign([]byte(body)), "path"); !errors.Is(err, errs.ErrVersion) {
			t.Errorf("%.40s: got %v", body, err)
		}
	}
}

func TestManifestLimits(t *testing.T) {
	edits := map[string]func(*Manifest){
		"no ranks":          func(m *Manifest) { m.Ranks = 0 },
		"negative bytes":    func(m *Manifest) { m.Bytes = -1 },
		"long name":         func(m *Manifest) { m.Arrays[0].Name = strings.Repeat("n", layout.MaxName+1) },
		"many axes":         func(m *Manifest) { m.Arrays[0].Shape = make([]int, layout.MaxAxes+1) },
		"overflowing shape": func(m *Manifest) { m.Arrays[0].Shape = []int{1 << 32, 1 << 32} },
		"negative shape":    func(m *Manifest) { m.Arrays[0].Shape = []int{-4, -8} },
		"no type":           func(m *Manifest) { m.Arrays[0].Type = nil },
		"empty type":        func(m *Manifest) { m.Arrays[0].Type = &layout.Type{Class: layout.Struct} },
		"twice":             func(m *Manifest) { m.Arrays = append(m.Arrays, m.Arrays[0]) },
		"negative size":     func(m *Manifest) { m.Files[1].Size = -1 },
		"index outside":     func(m *Manifest) { m.Index[0].Offset = math.MaxInt64 },
		"index in no file":  func(m *Manifest) { m.Index[0].File = 2 },
		"chunks in no file": func(m *Manifest) { m.Index[0].Files[1] = -1 },
		"extra outside":     func(m *Manifest) { m.Extras = []Extent{{File: 1, Offset: 1, Length: math.MaxInt64}} },
	}
	for _, name := range []string{"", ".", "..", "../x", "/etc/passwd", "a/b", `..\x`, "a\x00", strings.Repeat("n", 256)} {
		edits[fmt.Sprintf("file %.20q", name)] = func(m *Manifest) { m.Files[1].Name = name }
	}
	for name, edit := range edits {
		m, _ := sample()
		edit(m)
		if _, err := DecodeManifest(encode(t, m), "path"); !errors.Is(err, errs.ErrCorrupt) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestLongListsCostNoMemory(t *testing.T) {
	for _, list := range []string{"arrays", "files", "index", "extras"} {
		// The second list must not hide the first.
		data := sign(fmt.Appendf(nil, `"version":1,%q:[%s{}],%[1]q:[]}`, list, strings.Repeat("{},", 1<<18)))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := DecodeManifest(data, "path")
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, errs.ErrCorrupt) || used > uint64(len(data)) {
			t.Errorf("%s: allocated %d bytes for %d, and got %v", list, used, len(data), err)
		}
	}
}

func TestLargeManifest(t *testing.T) {
	m, _ := sample()
	for i := range 20_000 {
		m.Files = append(m.Files, File{Name: fmt.Sprint(i)}) // shorter than any real entry
	}
	if got, err := DecodeManifest(encode(t, m), "path"); err != nil || len(got.Files) != len(m.Files) {
		t.Fatal(err)
	}
}

func TestChunkLimits(t *testing.T) {
	m, _ := sample()
	for name, edit := range map[string]func(*Chunk){
		"no such array":      func(c *Chunk) { c.Array = 1 },
		"no such generation": func(c *Chunk) { c.File = 5 },
		"outside the array":  func(c *Chunk) { c.Box.Offset[0] = 3 },
		"overflowing box":    func(c *Chunk) { c.Box.Offset[0] = math.MaxInt },
		"empty box":          func(c *Chunk) { c.Box.Size[0] = 0 },
		"outside the file":   func(c *Chunk) { c.Offset = math.MaxInt64 },
		"wrong length":       func(c *Chunk) { c.Length-- },
		"overflowing pad":    func(c *Chunk) { c.Pad = math.MaxInt },
	} {
		chunks := sampleChunks()
		edit(&chunks[0])
		if _, err := DecodeBlock(nil, EncodeBlock(chunks), m, &m.Index[0]); err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

// FuzzManifest checks that what is accepted is safe to use, and survives encoding.
func FuzzManifest(f *testing.F) {
	m, _ := sample()
	f.Add(encode(f, m)[manifestHeader:])
	m.Arrays[0].Type = new(layout.Type)
	if err := json.Unmarshal([]byte(`{"len":3,"elem":"float32"}`), m.Arrays[0].Type); err != nil {
		f.Fatal(err)
	}
	m.Extras = []Extent{{Length: 1}}
	f.Add(encode(f, m)[manifestHeader:])
	f.Fuzz(func(t *testing.T, body []byte) {
		m, err := DecodeManifest(sign(body), "path")
		if err != nil {
			if !errors.Is(err, errs.ErrCorrupt) && !errors.Is(err, errs.ErrVersion) {
				t.Fatal(err)
			}
			return
		}
		for _, file := range m.Files {
			if filepath.Dir(filepath.Join("dir", file.Name)) != "dir" {
				t.Fatalf("%q leads outside the checkpoint", file.Name)
			}
		}
		for _, a := range m.Arrays {
			if n := a.Len() * a.Type.Size; n < 0 || n > layout.MaxBytes {
				t.Fatalf("%v has %d bytes", &a, n)
			}
		}
		if again, err := EncodeManifest(m); err == nil { // not every time can be encoded
			if _, err := DecodeManifest(again, "path"); err != nil {
				t.Fatal(err)
			}
		}
	})
}

// FuzzBlock checks that an accepted chunk lies within its array and its file.
func FuzzBlock(f *testing.F) {
	m, _ := sample()
	f.Add(EncodeBlock(sampleChunks()))
	f.Fuzz(func(t *testing.T, block []byte) {
		chunks, _ := DecodeBlock(nil, block, m, &m.Index[0])
		for _, c := range chunks {
			if c.Offset < 0 || c.End() <= c.Offset || c.End() > m.Files[c.File].Size || c.Box.Len() < 1 {
				t.Fatalf("accepted %+v", c)
			}
			for axis, n := range m.Arrays[c.Array].Shape {
				if at, size := c.Box.Offset[axis], c.Box.Size[axis]; at < 0 || size < 1 || size > n || at > n-size {
					t.Fatalf("accepted %+v", c)
				}
			}
		}
	})
}

// FuzzTable checks that accepted blocks lie end to end within their file.
func FuzzTable(f *testing.F) {
	m, section := sample()
	f.Add(section[:m.Index[0].Length])
	f.Fuzz(func(t *testing.T, table []byte) {
		s := m.Index[0]
		s.Ranks, s.Length, s.Sum = len(table)/rowSize, int64(len(table)), Checksum(table)
		blocks, _ := DecodeTable(table, m, &s)
		end := s.Offset + s.Length
		for _, b := range blocks {
			if b.Offset != end || b.Length < 0 || end+b.Length > m.Files[b.File].Size {
				t.Fatalf("accepted %+v", blocks)
			}
			end += b.Length
		}
	})
}
