//go:build !nompi

package main

// #include "ckpt.h"
import "C"

import "errors"

//export goInvalidType
func goInvalidType(reason *C.char, handle *C.ckpt_type) C.int {
	return call(func() error {
		*handle = types.intern(elementType{err: errors.New(C.GoString(reason))})
		return nil
	})
}
