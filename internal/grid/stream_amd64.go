//go:build !purego

package grid

import "unsafe"

const cacheLine = 64

// streamLines copies n bytes, whole cache lines, with non-temporal stores.
//
//go:noescape
func streamLines(dst, src *byte, n int)

// fence makes the caller's non-temporal stores visible to other cores.
func fence()

// streamRun is move with non-temporal stores. A fence must follow.
func streamRun(dst, src []byte) {
	if len(src) < 8*cacheLine {
		copy(dst, src)
		return
	}
	head := int(-uintptr(unsafe.Pointer(&dst[0])) % cacheLine)
	tail := len(src) - (len(src)-head)%cacheLine
	copy(dst[:head], src)
	copy(dst[tail:len(src)], src[tail:])
	streamLines(&dst[head], &src[head], tail-head)
}
