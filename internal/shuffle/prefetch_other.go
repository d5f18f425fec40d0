//go:build !amd64

package shuffle

import (
	"runtime"
	"unsafe"
)

// prefetch loads some places of a table, each width bytes long. The loads are
// independent, so their misses overlap.
func prefetch(table unsafe.Pointer, width int, places []int) {
	var sum byte
	for _, at := range places {
		sum += *(*byte)(unsafe.Add(table, at*width))
	}
	runtime.KeepAlive(sum)
}

// prefetchOverflow does nothing: a load would wait as long as the miss it spares.
func prefetchOverflow(unsafe.Pointer, int, []int) {}
