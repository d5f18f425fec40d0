//go:build !purego

package ring

import "unsafe"

const cacheLine = 64

// streamLines copies n bytes, whole cache lines, with non-temporal stores.
//
//go:noescape
func streamLines(dst, src *byte, n int)

// Copy copies src to dst, which is as long, without pulling dst into the cache.
// Right after src was checksummed, that makes the two cost little more than one
// plain copy.
func Copy(dst, src []byte) {
	if len(src) < 64*cacheLine {
		copy(dst, src)
		return
	}
	head := int(-uintptr(unsafe.Pointer(&dst[0])) % cacheLine)
	tail := len(src) - (len(src)-head)%cacheLine
	copy(dst[:head], src)
	copy(dst[tail:len(src)], src[tail:])
	streamLines(&dst[head], &src[head], tail-head)
}
