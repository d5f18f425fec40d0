package shuffle

import "unsafe"

// prefetch asks for the cache lines at the given byte offsets from base, and
// does not wait for them.
//
//go:noescape
func prefetch(base unsafe.Pointer, offsets []int)
