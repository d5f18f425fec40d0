package setup

import (
	"fmt"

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
		wanted, err := b.FS.Stat(named)
		if err != nil { // A mistyped name must not let the run go on from the newest checkpoint.
			return fmt.Errorf("%s=%q: %w", setting.RestoreStep, given, err)
		}
		if own, err := b.FS.Stat(dir); err != nil || !vfs.SameFile(own, wanted) {
			step = ""
		}
	}
	if run := env[setting.RunID]; step != "" && run != "" && b.lastRun(dir) == run {
		b.Log.Info("ckpt: ignoring CKPT_RESTORE_STEP, since this run has saved since it went back")
		step = ""
	}
	env[setting.RestoreStep] = step
	return nil
}

// lastRun returns the Run of the newest manifest that can be read.
func (b *builder) lastRun(dir string) string {
	store := directory.Store{FS: b.FS, Dir: dir}
	entries, _ := store.Restorable() // Opening the store reports a failure.
	for _, entry := range entries {
		if m, _, err := store.Manifest(entry); err == nil {
			return m.Run
		}
	}
	return ""
}
