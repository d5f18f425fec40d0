package cdf

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/foreign"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
)

// A memoryFile counts the bytes that are read from it.
type memoryFile struct {
	vfs.File
	data []byte
	read int
}

func (f *memoryFile) Name() string { return "memory" }

func (f *memoryFile) Pread(dst []byte, offset int64) (int, error) {
	n := copy(dst, f.data[min(int(offset), len(f.data)):])
	f.read += n
	return n, nil
}

func open(data []byte) foreign.File { return Open(&memoryFile{data: data}, int64(len(data))) }

// samples returns sample.cdl in each format.
func samples(t testing.TB) (files [][]byte) {
	for _, version := range []int{1, 2, 5} {
		data, err := os.ReadFile(fmt.Sprintf("testdata/cdf%d.nc", version))
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, data)
	}
	return files
}

// contents returns the text or the elements of a variable.
func contents(f foreign.File, name string) (data []byte, _ error) {
	d, err := f.Inspect(name)
	switch {
	case err != nil:
		return nil, err
	case d.Refusal != nil || d.Type == nil:
		return d.Text, d.Refusal
	}
	err = f.Read(d, layout.Whole(d.Shape), false, func(part grid.View) { data = append(data, part.Data...) })
	return data, err
}

var sample = map[string][]byte{
	"model": []byte("nemo"), "level": elem.Bytes([]float32{2.5}),
	"time": elem.Bytes([]float64{0.5, 1.5, 2.5}), "u": elem.Bytes([]int16{1, 2, 3, 4, 5, 6, 7, 8, 9}),
}

func TestTruncatedFileIsRightOrRefused(t *testing.T) {
	for _, data := range samples(t) {
		for size := 4; size <= len(data); size++ {
			for name, want := range sample {
				got, err := contents(open(data[:size]), name)
				whole := size >= len(data)-2 // the last two bytes are padding
				if err == nil && !bytes.Equal(got, want) || err != nil && (whole || !strings.Contains(err.Error(), "truncated")) {
					t.Fatalf("CDF-%d of %d bytes: %s is %v: %v", data[3], size, name, got, err)
				}
			}
		}
	}
}

func TestStreamedFileHasItsWholeRecords(t *testing.T) {
	for _, data := range samples(t) {
		copy(data[4:], bytes.Repeat([]byte{0xff}, max(4, int(data[3])/5*8)))
		for cut, records := range map[int]int{0: 3, 2: 3, 3: 2, 16: 2, 48: 0} {
			got, err := contents(open(data[:len(data)-cut]), "u")
			if err != nil || !bytes.Equal(got, sample["u"][:6*records]) {
				t.Errorf("CDF-%d less %d bytes: got %v: %v", data[3], cut, got, err)
			}
		}
	}
}

func TestReadTakesOnlyItsBox(t *testing.T) {
	data := samples(t)[0]
	d, err := open(data).Inspect("u")
	if err != nil {
		t.Fatal(err)
	}
	other, got := &memoryFile{data: data}, []byte(nil)
	box := layout.Box{Offset: []int{1, 1}, Size: []int{2, 2}}
	err = Open(other, int64(len(data))).Read(d, box, false, func(part grid.View) { got = append(got, part.Data...) })
	if err != nil || !bytes.Equal(got, elem.Bytes([]int16{5, 6, 8, 9})) || other.read != len(got) {
		t.Errorf("got %v from %d bytes: %v", got, other.read, err)
	}
}

// checkReadable requires that whatever the header offers lies within the file.
func checkReadable(t *testing.T, data []byte) {
	f := open(data)
	names, attrs, err := f.List()
	if err != nil {
		return
	}
	_ = fmt.Sprint(attrs)
	for _, name := range names {
		d, err := f.Inspect(name)
		if err != nil {
			t.Fatalf("%q: %v", name, err)
		}
		if d.Refusal != nil || d.Type == nil {
			continue
		}
		if got, err := contents(f, name); err != nil || len(got) > len(data) || len(got) != d.Type.Size*layout.Whole(d.Shape).Len() {
			t.Fatalf("%q of shape %v has %d bytes: %v", name, d.Shape, len(got), err)
		}
	}
}

func TestHugeCountsCostLittle(t *testing.T) {
	var before, after runtime.MemStats
	for _, data := range samples(t) {
		for at := 4; at < len(data); at += 4 {
			for _, count := range []uint32{1 << 20, 1<<31 - 1, 1<<32 - 2} {
				changed := slices.Clone(data)
				binary.BigEndian.PutUint32(changed[at:], count)
				runtime.ReadMemStats(&before)
				checkReadable(t, changed)
				runtime.ReadMemStats(&after)
				if after.TotalAlloc-before.TotalAlloc > 256<<10 {
					t.Errorf("CDF-%d with %d at byte %d takes %d bytes", data[3], count, at, after.TotalAlloc-before.TotalAlloc)
				}
			}
		}
	}
}

func FuzzHeader(f *testing.F) {
	for _, data := range samples(f) {
		f.Add(data)
		f.Add(slices.Concat(data[:4], bytes.Repeat([]byte{0xff}, 4), data[8:]))
	}
	f.Fuzz(checkReadable)
}
