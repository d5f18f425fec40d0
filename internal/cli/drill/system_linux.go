package drill

import (
	"math"
	"os"

	"golang.org/x/sys/unix"

	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A notifier tells when a save begins or is committed, in time to hit a save of a millisecond. It only
// hastens what polling would find, so it ignores failures.
type notifier struct {
	fd      int
	file    *os.File
	changed chan struct{}
}

func newNotifier() *notifier {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return &notifier{fd: -1}
	}
	n := &notifier{fd, os.NewFile(uintptr(fd), "inotify"), make(chan struct{}, 1)}
	go func() {
		for events := make([]byte, 4096); ; {
			if _, err := n.file.Read(events); err != nil {
				return
			}
			select {
			case n.changed <- struct{}{}:
			default:
			}
		}
	}()
	return n
}

func (n *notifier) add(dir string) {
	_, _ = unix.InotifyAddWatch(n.fd, dir, unix.IN_CREATE|unix.IN_MOVED_TO)
}

// close does not wait, because the kernel takes milliseconds over it, and a job may be about to be killed.
func (n *notifier) close() { go func() { _ = n.file.Close() }() }

func freeSpace(dir string) int64 {
	free, _, err := vfs.Space(dir)
	if err != nil || free == 0 { // Some file systems do not say.
		return math.MaxInt64
	}
	return free
}
