package mpiteam

import (
	"io/fs"
	"syscall"

	"github.com/ckpt-go/ckpt/internal/libc"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/mpiio"
)

var (
	_ team.CollectiveIO = (*member)(nil)
	_ team.AddressSpace = (*member)(nil)
)

func (*member) CheckPath(path string) error { return mpiio.CheckPath(path) }

// CheckLimits implements team.CollectiveIO. Under a tiny limit on file sizes, Open
// MPI 5 cannot write the small file of its shared pointer, and hangs in the open.
func (*member) CheckLimits(path string) error {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit) == nil && limit.Cur < 4<<10 {
		return &fs.PathError{Op: "create", Path: path, Err: syscall.EFBIG}
	}
	return nil
}

func (t *member) CreateFile(path string, hints map[string]string) (team.File, error) {
	f, err := mpiio.Create(t.comm, path, hints)
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (*member) ReserveAddresses(size int) ([]byte, error) { return libc.Reserve(size) }

func (*member) ReleaseAddresses(region []byte) { libc.Unmap(region) }
