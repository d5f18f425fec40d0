package shuffle

import "unsafe"

// prefetch asks for some places of a table, each width bytes long, and does not
// wait for them.
//
//go:noescape
func prefetch(table unsafe.Pointer, width int, places []int)

// prefetchOverflow asks for the next place after each whose last word is not zero.
//
//go:noescape
func prefetchOverflow(table unsafe.Pointer, width int, places []int)
