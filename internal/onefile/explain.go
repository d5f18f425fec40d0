package onefile

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"github.com/ckpt-go/ckpt/internal/vfs"
)

// probeSize is more than a full disk has left over.
const probeSize = 1 << 20

// Explain adds the system's own reason to a failure of MPI-IO on a file, which
// seldom tells a full disk or a limit from any other fault. It finds out by
// writing to the file, so the attempt must have failed already. It is local.
func Explain(fsys vfs.FS, path string, failure error) error {
	if failure == nil {
		return nil
	}
	cause := extend(fsys, path)
	for _, shortage := range [...]error{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG} {
		if errors.Is(cause, shortage) {
			return fmt.Errorf("%w: %w", shortage, failure)
		}
	}
	return failure
}

// extend appends probeSize bytes to a file, which it creates if needed.
func extend(fsys vfs.FS, path string) error {
	f, err := fsys.Open(path, vfs.Create)
	if errors.Is(err, fs.ErrExist) {
		f, err = fsys.Open(path, vfs.Write)
	}
	if err != nil {
		return err
	}
	info, err := fsys.Stat(path)
	if err == nil {
		err = vfs.WriteFull(f, make([]byte, probeSize), info.Size())
	}
	return vfs.Seal(f, err)
}
