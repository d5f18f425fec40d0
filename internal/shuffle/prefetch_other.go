//go:build !amd64

package shuffle

import (
	"runtime"
	"unsafe"
)

// prefetch loads the cache lines at the given byte offsets from base. The loads
// are independent, so their misses overlap.
func prefetch(base unsafe.Pointer, offsets []int) {
	var sum byte
	for _, offset := range offsets {
		sum += *(*byte)(unsafe.Add(base, offset))
	}
	runtime.KeepAlive(sum)
}
