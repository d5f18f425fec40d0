package cp

import (
	"errors"
	"io/fs"
	"log/slog"
	"slices"
	"syscall"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// Write makes the copy the newest checkpoint of a store, which it creates if needed, and returns
// its manifest. Calls to progress are not concurrent, and add up to Bytes.
func (p *Plan) Write(dir string, parent *format.Parent, progress func(bytes int64)) (*format.Manifest, error) {
	p.manifest.Parent, p.progress = parent, progress
	if err := p.round(); err != nil {
		return nil, err
	}
	process := setup.ThisProcess(team.Solo, slog.New(slog.DiscardHandler))
	process.Env = nil // the user's settings are meant for a job
	_, absence := process.FS.Stat(dir)
	store, err := setup.Open(process, dir, setup.Options{
		Layout: p.manifest.Layout, Compress: p.compress, Keep: setup.Never, Guest: true, Signals: []syscall.Signal{},
	})
	if err != nil {
		return nil, err
	}
	m, err := store.Copy(&p.manifest, p.sources, &p.loader)
	closeErr := store.Close()
	if err != nil && errors.Is(absence, fs.ErrNotExist) {
		removeUnused(process.FS, dir)
	}
	return m, errors.Join(err, closeErr)
}

// removeUnused removes a store that a failed copy has created, unless it holds anything else by now.
// What it cannot remove is an empty store, which does no harm.
func removeUnused(fsys vfs.FS, dir string) {
	names, _ := fsys.ReadDir(dir)
	inUse := slices.ContainsFunc(names, func(name string) bool {
		e, _ := directory.ParseName(name)
		return e.State != directory.Pruned && name != directory.LockName && !directory.OwnsFile(name)
	})
	if inUse {
		return
	}
	for _, name := range names {
		_ = fsys.Remove(vfs.Join(dir, name))
	}
	_ = fsys.Remove(dir)
}
