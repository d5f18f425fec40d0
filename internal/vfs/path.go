package vfs

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Clean is like filepath.Clean, but it resolves the symbolic links before a "..", as the kernel
// does. Simply removing a link together with the ".." after it would lead to a different
// directory. It also gives a URL its usual form, or refuses it if the program cannot reach it.
func Clean(path string) (string, error) {
	if IsURL(path) {
		url, err := cleanURL(path)
		if err == nil && Buckets == nil {
			return "", fmt.Errorf("%s: %w", url, errNoBuckets)
		}
		return url, err
	}
	if err := CheckAddress(path); err != nil {
		return "", err
	}
	i := strings.LastIndex(path+"/", "/../")
	if i < 0 {
		return filepath.Clean(path), nil
	}
	end := i + len("/..")
	parent, err := filepath.EvalSymlinks(path[:end])
	return filepath.Join(parent, path[end:]), err
}

// Abs is like filepath.Abs, but it cleans the path with [Clean], because the working directory is
// often reached through a symbolic link.
func Abs(path string) (string, error) {
	if filepath.IsAbs(path) || IsURL(path) {
		return Clean(path)
	}
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	return Clean(dir + "/" + path)
}

// Whereabouts implements FS. It combines the directory's inode number and real path. A copy that
// is put at the same path has another inode, and a clone of the whole file system has another
// path.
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
