package ckpt

// errands carries work from the background to the program's goroutine. It is for
// libhdf5, which the program may be calling itself at any time but during a call on
// the store.
type errands chan func()

// send has work done within the program's next call on the store, and waits for it.
func (e errands) send(work func()) {
	done := make(chan struct{})
	e <- func() {
		defer close(done)
		work()
	}
	<-done
}

// run does the work that is waiting, if there is any.
func (e errands) run() {
	select {
	case work := <-e:
		work()
	default:
	}
}

// runUntil does all work that comes before done is closed.
func (e errands) runUntil(done <-chan struct{}) {
	for {
		select {
		case work := <-e:
			work()
		case <-done:
			return
		}
	}
}
