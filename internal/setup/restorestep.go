package setup

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/ckpt-go/ckpt/internal/setting"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// scopeRestoreStep leaves in env the step that the store in dir is to go back to, if any. Only rank 0 calls it.
func (b *builder) scopeRestoreStep(env map[string]string, dir string) error {
	given, set := env[setting.RestoreStep]
	if !set {
		return nil
	}
	named, step := setting.StoreAndStep(given)
	if named != "" {
		same, err := b.sameStore(named, dir)
		if err != nil { // A mistyped name must not let the run go on from the newest checkpoint.
			return fmt.Errorf("%s=%q: %w", setting.RestoreStep, given, err)
		}
		if !same {
			step = ""
		}
	}
	if run := env[setting.RunID]; step != "" && run != "" {
		last, err := b.lastRun(dir)
		if err != nil { // To go back a second time would abandon this run's own work.
			return err
		}
		if last == run {
			b.Log.Info("ckpt: ignoring CKPT_RESTORE_STEP, since this run has saved since it went back")
			step = ""
		}
	}
	env[setting.RestoreStep] = step
	return nil
}

// sameStore reports whether named, which must exist, is the store in dir, which need not.
func (b *builder) sameStore(named, dir string) (bool, error) {
	named, err := vfs.Clean(named)
	if err != nil {
		return false, err
	}
	wanted, err := b.FS.Stat(named)
	if err != nil {
		return false, err
	}
	own, err := b.FS.Stat(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil && vfs.SameFile(own, wanted), err
}

// lastRun returns the Run of the newest manifest that can be read.
func (b *builder) lastRun(dir string) (string, error) {
	store := directory.Store{FS: b.FS, Dir: dir}
	entries, err := store.Restorable()
	for _, entry := range entries {
		if m, _, err := store.Manifest(entry); err == nil {
			return m.Run, nil
		}
	}
	return "", err
}
