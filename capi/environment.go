package main

// extern char **environ;
import "C"

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/vfs"
)

// goStrings returns the strings of a list that is NULL or ends with NULL.
func goStrings(list **C.char) (all []string) {
	for ; list != nil && *list != nil; list = (**C.char)(unsafe.Add(unsafe.Pointer(list), unsafe.Sizeof(list))) {
		all = append(all, C.GoString(*list))
	}
	return all
}

// copyEnvironment brings Go's copy of the environment, which dates from the loading of the
// library, up to date.
func copyEnvironment() (err error) {
	current := map[string]string{}
	for _, entry := range slices.Backward(goStrings(C.environ)) { // the first of a name counts
		name, value, _ := strings.Cut(entry, "=")
		current[name] = value
	}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if _, set := current[name]; !set {
			err = cmp.Or(err, os.Unsetenv(name))
		}
	}
	for name, value := range current {
		if name != "" && os.Getenv(name) != value {
			err = cmp.Or(err, os.Setenv(name, value))
		}
	}
	return err
}

// readerPath returns a path that is to be read. Only for a URL does the environment matter.
func readerPath(given *C.char) (string, error) {
	path := C.GoString(given)
	if vfs.IsURL(path) {
		return path, copyEnvironment()
	}
	return path, nil
}
