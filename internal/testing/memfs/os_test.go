package memfs_test

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ckpt-go/ckpt/internal/testing/memfs"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A subject is a file system that takes random operations.
type subject struct {
	vfs.FS
	symlink func(target, name string) error
	root    string
	rng     *rand.Rand
	files   []vfs.File
}

// TestAgreesWithOS gives the same seeded operations to a Disk and to the operating
// system, under the same root, and compares every result and error.
func TestAgreesWithOS(t *testing.T) {
	outcomes := map[syscall.Errno]int{}
	for seed := range uint64(30) {
		root, err := filepath.EvalSymlinks(t.TempDir())
		disk := memfs.New(nil)
		sh := disk.Shell("n1")
		check(t, err, sh.MkdirAll(root))
		system := subject{FS: vfs.OS{}, symlink: os.Symlink, root: root, rng: rand.New(rand.NewPCG(seed, 0))}
		model := subject{FS: disk.Process("n1"), symlink: sh.Symlink, root: root, rng: rand.New(rand.NewPCG(seed, 0))}
		for i := range 500 {
			want, wantErr := system.step()
			got, gotErr := model.step()
			errno, _ := errors.AsType[syscall.Errno](wantErr)
			if got != want || fmt.Sprintf("%T %[1]v", gotErr) != fmt.Sprintf("%T %[1]v", wantErr) || errno != 0 && !errors.Is(gotErr, errno) {
				t.Fatalf("seed %d, step %d:\n got %s, %v\nwant %s, %v", seed, i, got, gotErr, want, wantErr)
			}
			outcomes[errno]++
			if i%7 == 0 {
				disk.Clone() // makes the next change copy its inode
			}
		}
		for _, f := range system.files {
			check(t, f.Close())
		}
	}
	for _, errno := range []syscall.Errno{
		0, syscall.ENOENT, syscall.EEXIST, syscall.ENOTDIR, syscall.EISDIR, syscall.ENOTEMPTY,
		syscall.EINVAL, syscall.EPERM, syscall.ELOOP, syscall.EBADF, syscall.EWOULDBLOCK,
	} {
		if outcomes[errno] == 0 {
			t.Errorf("no operation ended with errno %d (%[1]v)", errno)
		}
	}
}

func (s *subject) relativePath() string {
	names := make([]string, 1+s.rng.IntN(5)/2)
	for i := range names {
		names[i] = string(rune('a' + s.rng.IntN(4)))
	}
	return strings.Join(names, "/")
}

// step does one random operation, and describes its results.
func (s *subject) step() (string, error) {
	if len(s.files) > 0 && s.rng.IntN(3) == 0 {
		return s.fileStep(s.rng.IntN(len(s.files)))
	}
	a, b := s.root+"/"+s.relativePath(), s.root+"/"+s.relativePath()
	switch s.rng.IntN(14) {
	case 0, 1, 2:
		f, err := s.Open(a, []vfs.Mode{vfs.Read, vfs.Write, vfs.Create}[s.rng.IntN(3)])
		if err == nil {
			s.files = append(s.files, f)
		}
		return "open " + a, err
	case 3, 4:
		return "mkdir " + a, s.Mkdir(a)
	case 5, 6:
		return "rename " + a + " " + b, s.Rename(a, b)
	case 7:
		return "link " + a + " " + b, s.Link(a, b)
	case 8, 9:
		return "remove " + a, s.Remove(a)
	case 10:
		target := []string{b, s.relativePath()}[s.rng.IntN(2)]
		return "symlink " + target + " " + a, s.symlink(target, a)
	case 11:
		names, err := s.ReadDir(a + []string{"", "/.", "/../" + filepath.Base(s.root)}[s.rng.IntN(3)])
		return fmt.Sprint("readdir ", a, names), err
	case 12:
		where, err := s.Whereabouts(a)
		_, resolved, _ := strings.Cut(where, " ")
		return "whereabouts " + a + " " + resolved, err
	}
	return s.compare(a, b)
}

func (s *subject) compare(a, b string) (string, error) {
	var infos []fs.FileInfo
	text := "stat"
	for _, name := range []string{a, b} {
		info, err := s.Stat(name)
		if err != nil {
			return text, err
		}
		infos, text = append(infos, info), fmt.Sprint(text, " ", info.Name(), info.Mode().Type())
		if !info.IsDir() {
			data, err := vfs.ReadFile(s, name, 1<<20)
			text += fmt.Sprint(info.Size(), string(data), err)
		}
	}
	return fmt.Sprint(text, vfs.SameFile(infos[0], infos[1])), nil
}

func (s *subject) fileStep(i int) (string, error) {
	f, offset, data := s.files[i], s.rng.Int64N(40), make([]byte, 1+s.rng.IntN(20))
	switch s.rng.IntN(8) {
	case 0, 1:
		for i := range data {
			data[i] = byte(s.rng.Uint32())
		}
		n, err := f.Pwrite(data, offset)
		return fmt.Sprint("write ", f.Name(), n), err
	case 2, 3:
		n, err := f.Pread(data, offset)
		return fmt.Sprint("read ", f.Name(), string(data[:n])), err
	case 4:
		return "truncate " + f.Name(), f.Truncate(offset)
	case 5:
		return "allocate " + f.Name(), f.Allocate(offset, int64(len(data)))
	case 6:
		return "lock " + f.Name(), f.Lock()
	}
	s.files = append(s.files[:i], s.files[i+1:]...)
	return "close " + f.Name(), f.Close()
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}
