//go:build !amd64 || purego

package ring

// Copy copies src to dst, which is as long.
func Copy(dst, src []byte) { copy(dst, src) }
