//go:build !linux

package aggregate

// newIdleMeter finds no core idle. Only Linux writes checkpoints.
func newIdleMeter(int) func() bool { return func() bool { return false } }
