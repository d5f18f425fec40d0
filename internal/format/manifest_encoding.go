package format

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strings"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/layout"
)

// MaxManifest is the most bytes in a manifest.
const MaxManifest = 256 << 20

// A manifest is a JSON object whose first member, of fixed width, is the
// checksum of all the bytes after it. That holds in every format version, so a
// damaged version number never looks like a newer format.
const (
	manifestOpening = `{"xxh3":"`
	manifestHeader  = len(manifestOpening) + 32 + len(`",`)
)

func header(body []byte) []byte {
	return fmt.Appendf(nil, `%s%x",`, manifestOpening, Checksum(body))
}

// EncodeManifest returns the contents of a manifest file.
func EncodeManifest(m *Manifest) ([]byte, error) {
	object, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	body := object[1:]
	body = append(body, '\n')
	if n := manifestHeader + len(body); n > MaxManifest {
		return nil, fmt.Errorf("the manifest would have %d bytes, over the limit of %d", n, MaxManifest)
	}
	return append(header(body), body...), nil
}

// DecodeManifest is the inverse of EncodeManifest. Its errors match ErrCorrupt
// or ErrVersion, and name the given path.
func DecodeManifest(data []byte, path string) (*Manifest, error) {
	if len(data) < manifestHeader || !bytes.HasPrefix(data, []byte(manifestOpening)) {
		return nil, errs.Corrupt("%s: not a ckpt manifest", path)
	}
	if !bytes.HasPrefix(data, header(data[manifestHeader:])) {
		return nil, errs.Corrupt("%s: checksum mismatch", path)
	}
	m := new(Manifest)
	err := checkCounts(data)
	if err == nil {
		err = json.Unmarshal(data, m)
	}
	if err != nil {
		// A newer format may have changed any member but this one.
		var v struct{ Version int }
		_ = json.Unmarshal(data, &v) // if this fails too, err tells why
		m.Version = v.Version
	}
	if m.Version > NewestVersion {
		return nil, fmt.Errorf("%w: %s has format version %d, and this release reads up to %d", errs.ErrVersion, path, m.Version, NewestVersion)
	}
	if err == nil {
		err = checkManifest(m)
	}
	if err != nil {
		return nil, errs.Corrupt("%s: %w", path, err)
	}
	return m, nil
}

// checkCounts refuses lists that are too long before memory is spent on them: an
// empty entry takes 3 bytes of JSON, and over 100 once it is decoded.
func checkCounts(data []byte) error {
	const harmless, leastEntry = 256 << 10, 24
	if len(data) <= harmless {
		return nil
	}
	var lists struct{ Arrays, Files, Index, Extras count }
	if err := json.Unmarshal(data, &lists); err != nil {
		return err
	}
	if n := lists.Arrays + lists.Files + lists.Index + lists.Extras; lists.Arrays > layout.MaxArrays || int(n) > len(data)/leastEntry {
		return fmt.Errorf("%d arrays and %d entries in all are too many for %d bytes", lists.Arrays, n, len(data))
	}
	return nil
}

// A count is the number of entries in the JSON lists that were decoded into it.
type count int

func (c *count) UnmarshalJSON(list []byte) error {
	var entries []struct{} // which take no memory
	err := json.Unmarshal(list, &entries)
	*c += count(len(entries))
	return err
}

func checkManifest(m *Manifest) error {
	if m.Version < 1 || m.Ranks < 1 || m.Ranks > math.MaxInt32 || m.Sequence < 1 || len(m.Arrays) > layout.MaxArrays {
		return fmt.Errorf("version %d, sequence %d, %d ranks and %d arrays are out of range", m.Version, m.Sequence, m.Ranks, len(m.Arrays))
	}
	if m.Bytes < 0 || m.Stored < 0 {
		return fmt.Errorf("the sizes %d and %d are out of range", m.Bytes, m.Stored)
	}
	if err := checkArrays(m); err != nil {
		return err
	}
	for _, f := range m.Files {
		if f.Name == "" || f.Name == "." || f.Name == ".." || len(f.Name) > 255 || strings.ContainsAny(f.Name, "/\\\x00") {
			return fmt.Errorf("%.300q is not a file name within the checkpoint", f.Name)
		}
		if f.Size < 0 || f.Size > layout.MaxBytes {
			return fmt.Errorf("file %s has size %d", f.Name, f.Size)
		}
	}
	for _, e := range m.Extras {
		if !inFile(m, e.File, e.Offset, e.Length) {
			return fmt.Errorf("extent %+v lies outside its file", e)
		}
	}
	return checkSections(m)
}

func checkArrays(m *Manifest) error {
	type key struct {
		name string
		part layout.Part
	}
	seen := make(map[key]bool, len(m.Arrays))
	for i := range m.Arrays {
		a := &m.Arrays[i]
		if err := a.Check(); err != nil {
			return fmt.Errorf("variable %.100q: %w", a.Name, err)
		}
		companion := a.Part != layout.PartData
		switch k := (key{a.Name, a.Part}); {
		case seen[k]:
			return fmt.Errorf("variable %q is listed twice", a.Name)
		case a.Kind != layout.KindArray && (len(a.Shape) != 1 || a.Sparse),
			companion && (a.Kind == layout.KindArray || a.Type.Class != layout.Int || a.Type.Size != 8),
			a.Part == layout.PartEnds && a.Shape[0] != m.Ranks:
			return fmt.Errorf("variable %q cannot be %v", a.Name, a)
		default:
			seen[k] = true
		}
	}
	return nil
}

func checkSections(m *Manifest) error {
	for i, s := range m.Index {
		if s.Ranks < 1 || s.Ranks > math.MaxInt32 || s.Length != int64(s.Ranks)*rowSize || !inFile(m, s.File, s.Offset, s.Length) {
			return fmt.Errorf("index section %d lies outside its file", i)
		}
		for _, f := range s.Files {
			if f < 0 || f >= len(m.Files) {
				return fmt.Errorf("index section %d names file %d of %d", i, f, len(m.Files))
			}
		}
	}
	return nil
}

func inFile(m *Manifest, file int, offset, length int64) bool {
	return file >= 0 && file < len(m.Files) && offset >= 0 && length >= 0 &&
		offset <= m.Files[file].Size && length <= m.Files[file].Size-offset
}
