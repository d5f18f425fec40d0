package mpiteam

import (
	"io/fs"
	"syscall"

	"github.com/ckpt-go/ckpt/internal/libc"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/mpiio"
)

var (
	_ team.CollectiveIO = (*Team)(nil)
	_ team.AddressSpace = (*Team)(nil)
)

// CheckPath implements team.CollectiveIO.
func (*Team) CheckPath(path string) error { return mpiio.CheckPath(path) }

// CheckLimits implements team.CollectiveIO. Under a tiny limit on file sizes, Open
// MPI 5 cannot write the small file of its shared pointer, and hangs in the open.
func (*Team) CheckLimits(path string) error {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit) == nil && limit.Cur < 4<<10 {
		return &fs.PathError{Op: "create", Path: path, Err: syscall.EFBIG}
	}
	return nil
}

// CreateFile implements team.CollectiveIO.
func (t *Team) CreateFile(path string, hints map[string]string) (team.File, error) {
	f, err := mpiio.Create(t.comm, path, hints)
	if err != nil {
		return nil, err
	}
	return f, nil
}

// ReserveAddresses implements team.AddressSpace.
func (*Team) ReserveAddresses(size int) ([]byte, error) { return libc.Reserve(size) }

// ReleaseAddresses implements team.AddressSpace.
func (*Team) ReleaseAddresses(region []byte) { libc.Unmap(region) }
