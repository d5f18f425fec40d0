//go:build !amd64 || purego

package grid

func streamRun(dst, src []byte) { move(dst, src) }

func fence() {}
