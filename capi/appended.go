//go:build !nompi

package main

import (
	"fmt"
	"os"
	"sync"
)

// descriptors has an os.File for each descriptor that the program has passed. None is ever
// dropped, since the garbage collector would then close the program's descriptor.
var descriptors = struct {
	sync.Mutex
	files map[int]*os.File
}{files: map[int]*os.File{}}

// borrowFile returns whatever file the program has open as fd, or nil if fd is negative.
func borrowFile(fd int) *os.File {
	if fd < 0 {
		return nil
	}
	descriptors.Lock()
	defer descriptors.Unlock()
	if descriptors.files[fd] == nil {
		descriptors.files[fd] = os.NewFile(uintptr(fd), fmt.Sprint("descriptor ", fd))
	}
	return descriptors.files[fd]
}
