// Package hosthdf5 calls libhdf5 as a program does, past the lock of package h5.
// It uses whichever build the test has linked.
package hosthdf5

// #cgo LDFLAGS: -ldl
// #define _GNU_SOURCE
// #include <dlfcn.h>
// #include <stdint.h>
//
// static int64_t next_id(void) {
// 	int64_t (*create)(int) = dlsym(RTLD_DEFAULT, "H5Screate");
// 	int (*release)(int64_t) = dlsym(RTLD_DEFAULT, "H5Sclose");
// 	int64_t id = create(0);
// 	return release(id) < 0 ? -1 : id;
// }
import "C"

import (
	"errors"
	"time"
)

// Use calls the library for a while, and returns an error if anyone else has too.
// That shows in the identifiers of dataspaces, which count up.
func Use(d time.Duration) error {
	last := C.next_id()
	for began := time.Now(); time.Since(began) < d; time.Sleep(time.Millisecond) {
		last++
		if C.next_id() != last {
			return errors.New("libhdf5 was called beside the program")
		}
	}
	return nil
}
