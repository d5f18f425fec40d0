//go:build !linux

package drill

// These let the package build where no job can be started.

type notifier struct{ changed chan struct{} }

func newNotifier() *notifier { return new(notifier) }
func (*notifier) add(string) {}
func (*notifier) close()     {}
func freeSpace(string) int64 { return 0 }
