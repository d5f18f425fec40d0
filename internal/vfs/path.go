package vfs

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Clean is filepath.Clean that follows the links before a "..", as the kernel
// does. Cancelling the two would lead to another directory.
func Clean(path string) (string, error) {
	i := strings.LastIndex(path+"/", "/../")
	if i < 0 {
		return filepath.Clean(path), nil
	}
	end := i + len("/..")
	parent, err := filepath.EvalSymlinks(path[:end])
	return filepath.Join(parent, path[end:]), err
}

// Abs is filepath.Abs that cleans like Clean. The working directory is often
// reached through a link.
func Abs(path string) (string, error) {
	if filepath.IsAbs(path) {
		return Clean(path)
	}
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	return Clean(dir + "/" + path)
}

// Whereabouts implements FS. A copy that takes the directory's path has another
// inode, and a clone of its whole file system has another path.
func (o OS) Whereabouts(dir string) (string, error) {
	info, err := o.Stat(dir)
	if err != nil {
		return "", err
	}
	return whereabouts(dir, info)
}

func whereabouts(dir string, info fs.FileInfo) (string, error) {
	dir, err := filepath.EvalSymlinks(dir)
	return fmt.Sprint(inode(info), " ", dir), err
}
