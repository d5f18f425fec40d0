package vfs

// Buffered returns fsys without direct I/O.
func Buffered(fsys FS) FS { return bufferedFS{fsys} }

type bufferedFS struct{ FS }

func (b bufferedFS) Open(path string, mode Mode) (File, error) { return b.FS.Open(path, mode&^Direct) }
