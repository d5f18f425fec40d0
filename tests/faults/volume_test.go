package faults

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Requests of ioctl_fifreeze and EXT4_IOC_SHUTDOWN, and the flag that drops the journal.
const (
	ioctlFreeze   = 0xc0045877
	ioctlThaw     = 0xc0045878
	ioctlShutdown = 0x8004587d
	withoutFlush  = 2
)

func command(name string, args ...string) error {
	if out, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w: %s", name, strings.Join(args, " "), err, out)
	}
	return nil
}

// mountPoint returns a directory on which the test may mount, or skips it.
func mountPoint(t *testing.T) string {
	t.Helper()
	if os.Getenv(privateEnv) != "yes" {
		t.Skip("needs root, to mount file systems in a private namespace")
	}
	return t.TempDir()
}

// newTmpfs returns the root of a file system in memory.
func newTmpfs(t *testing.T, options string) string {
	t.Helper()
	dir := mountPoint(t)
	check(t, unix.Mount("tmpfs", dir, "tmpfs", 0, options))
	t.Cleanup(func() { check(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}

// A volume is an ext4 file system on a loop device, which goes with its last mount.
type volume struct {
	t     *testing.T
	dir   string
	image string
	// host is the tmpfs that holds the image, which has room for 1 MiB more.
	host string
}

func newVolume(t *testing.T, mebibytes int, features string) *volume {
	t.Helper()
	v := &volume{t: t, dir: mountPoint(t), host: newTmpfs(t, fmt.Sprintf("size=%dm", mebibytes+1))}
	if _, err := os.Stat("/dev/loop-control"); err != nil {
		t.Skipf("needs loop devices: %v", err)
	}
	v.image = filepath.Join(v.host, "image")
	check(t, command("/sbin/mkfs.ext4", "-q", "-m0", "-b4096", "-O", features, v.image, fmt.Sprint(mebibytes, "m")))
	check(t, command("fallocate", "-l", fmt.Sprint(mebibytes, "m"), v.image))
	v.mount()
	t.Cleanup(v.unmount)
	return v
}

func (v *volume) mount() { check(v.t, command("mount", "-n", "-o", "loop", v.image, v.dir)) }

// unmount returns once the loop device is free, so the next mount starts afresh.
func (v *volume) unmount() {
	dir := v.open()
	device := loopDevice(v.t, dir)
	check(v.t, errors.Join(dir.Close(), unix.Unmount(v.dir, 0)))
	for start := time.Now(); v.backs(device); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > 30*time.Second {
			v.t.Fatalf("%s is still attached", device)
		}
	}
}

func loopDevice(t *testing.T, f *os.File) string {
	var stat unix.Stat_t
	check(t, unix.Fstat(int(f.Fd()), &stat))
	return fmt.Sprintf("/sys/dev/block/%d:%d/loop", unix.Major(stat.Dev), unix.Minor(stat.Dev))
}

func (v *volume) backs(device string) bool {
	image, _ := os.ReadFile(device + "/backing_file") // missing for any other kind of device
	return strings.TrimSpace(string(image)) == v.image
}

// open returns the volume's root, having made sure that it is on our own loop
// device: a freeze or shutdown of any other could stop the machine.
func (v *volume) open() *os.File {
	dir, err := os.Open(v.dir)
	check(v.t, err)
	if !v.backs(loopDevice(v.t, dir)) {
		v.t.Fatalf("%s is not on the loop device of %s", v.dir, v.image)
	}
	return dir
}

// cutPower drops all that has not reached the device, and mounts it again.
func (v *volume) cutPower() {
	dir := v.open()
	check(v.t, errors.Join(unix.IoctlSetPointerInt(int(dir.Fd()), ioctlShutdown, withoutFlush), dir.Close()))
	v.unmount()
	v.mount()
}

// whileFrozen runs body while every change to the volume blocks.
func (v *volume) whileFrozen(body func()) {
	dir := v.open()
	check(v.t, unix.IoctlSetInt(int(dir.Fd()), ioctlFreeze, 0))
	defer func() { check(v.t, errors.Join(unix.IoctlSetInt(int(dir.Fd()), ioctlThaw, 0), dir.Close())) }()
	body()
}
