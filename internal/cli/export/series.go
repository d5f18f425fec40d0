package export

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/internal/xdmf"
)

// AddToSeries appends a checkpoint to a series that is to lie in dir. It fails with
// ErrMismatch if the checkpoint has no XDMF file.
func AddToSeries(s *xdmf.Series, dir string, src *fetch.Source) error {
	m := src.Manifest
	i := slices.IndexFunc(m.Extras, func(e format.Extent) bool { return m.Files[e.File].Name == xdmf.Name })
	switch {
	case i < 0 && m.Layout != "hdf5":
		return errs.Mismatch("%s has the layout %s, and XDMF needs CKPT_LAYOUT=hdf5", src.Dir, m.Layout)
	case i < 0:
		return errs.Mismatch("%s has neither a field nor particles that XDMF can describe", src.Dir)
	}
	if err := src.CheckFiles(); err != nil {
		return err
	}
	if err := src.CheckExtra(m.Extras[i]); err != nil {
		return err
	}
	text, err := vfs.ReadFile(src.FS, src.Path(m.Extras[i].File), format.MaxManifest)
	if err != nil {
		return err
	}
	path, err := relativePath(dir, src.Dir)
	if err == nil {
		err = s.Add(m.Step, filepath.ToSlash(path), text)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", src.Dir, err)
	}
	return nil
}

// relativePath resolves links first, because ".." leads out of their targets.
func relativePath(from, to string) (string, error) {
	paths := []string{from, to}
	for i, path := range paths {
		path, err := vfs.Abs(path)
		if err == nil {
			paths[i], err = filepath.EvalSymlinks(path)
		}
		if err != nil {
			return "", err
		}
	}
	return filepath.Rel(paths[0], paths[1])
}
