package main

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/restart"
)

// toStdout, as an output's name, stands for standard output.
const toStdout = "-"

// writeOutput streams to a file, or to standard output.
func writeOutput(cmd *cobra.Command, path string, write func(io.Writer) error) error {
	if path == toStdout {
		return write(cmd.OutOrStdout())
	}
	return writeFile(path, func(f *os.File) error { return write(f) })
}

// writeFile makes or replaces a file, which is whole or absent, even after a power cut.
func writeFile(path string, write func(*os.File) error) error {
	dir := filepath.Dir(path)
	if info, err := os.Stat(path); err == nil {
		if !info.Mode().IsRegular() {
			return usagef("%s is not a regular file", path)
		}
		if inCheckpoint(path) {
			return usagef("will not replace %s, which is in a checkpoint", path)
		}
	}
	f, err := os.OpenFile(filepath.Join(dir, ".ckpt-export-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		pathErr.Path = path
		return pathErr
	}
	if err = errors.Join(write(f), f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name()) // err matters more
		return err
	}
	return vfs.Default.SyncDir(dir)
}

// inCheckpoint reports whether a file is the record of a checkpoint, or lies in
// the directory of one, readable or not.
func inCheckpoint(path string) bool {
	dir, _ := vfs.Abs(filepath.Dir(path)) // if that fails, so does the writing
	_, record := directory.ParseName(filepath.Base(path))
	_, named := directory.ParseName(filepath.Base(dir))
	m, _, err := directory.ReadManifest(vfs.Default, dir)
	return record || named || m != nil || errors.Is(err, restart.ErrVersion)
}
