package libc

import (
	"math/bits"
	"slices"
	"sync"
)

// Buffers are kept for reuse, since new pages must be faulted in and pinned.
const (
	smallestBuffer = 4 << 10
	maxIdleBuffers = 128
	maxIdleBytes   = 32 << 20
)

var idle struct {
	sync.Mutex
	buffers [][]byte // the least recently used first
	bytes   int
}

// A Loan is memory for one transfer. If the transfer fails, MPI may go on using
// the memory, so the loan must then never be returned.
type Loan struct {
	Bytes    []byte
	borrowed bool
}

// Borrow returns a loan of size bytes, whose contents are undefined.
func Borrow(size int) (Loan, error) {
	if size == 0 {
		return Loan{}, nil
	}
	capacity := 1 << bits.Len(uint(max(size, smallestBuffer)-1))
	b := takeIdle(capacity)
	if b == nil {
		var err error
		if b, err = Map(capacity); err != nil {
			return Loan{}, err
		}
	}
	return Loan{b[:size], true}, nil
}

func takeIdle(capacity int) []byte {
	idle.Lock()
	defer idle.Unlock()
	for i, b := range slices.Backward(idle.buffers) {
		if cap(b) == capacity {
			idle.buffers, idle.bytes = slices.Delete(idle.buffers, i, i+1), idle.bytes-capacity
			return b
		}
	}
	return nil
}

// StandIn returns a loan of the size of b. That is b itself if this package
// [Owns] it; [Loan.Load] and [Loan.Store] then copy nothing.
func StandIn(b []byte) (Loan, error) {
	if Owns(b) {
		return Loan{Bytes: b}, nil
	}
	return Borrow(len(b))
}

// Load fills a stand-in from the slice that it stands for.
func (l Loan) Load(src []byte) {
	if l.borrowed {
		copy(l.Bytes, src)
	}
}

// Store copies a stand-in back to the slice that it stands for, or to a prefix of that.
func (l Loan) Store(dst []byte) {
	if l.borrowed {
		copy(dst, l.Bytes)
	}
}

// Return ends the loan.
func (l Loan) Return() {
	switch {
	case !l.borrowed:
		return
	case cap(l.Bytes) > maxIdleBytes/2: // it would drive out all others
		Unmap(l.Bytes)
		return
	}
	idle.Lock()
	defer idle.Unlock()
	idle.buffers, idle.bytes = append(idle.buffers, l.Bytes), idle.bytes+cap(l.Bytes)
	for len(idle.buffers) > maxIdleBuffers || idle.bytes > maxIdleBytes {
		oldest := idle.buffers[0]
		idle.buffers, idle.bytes = slices.Delete(idle.buffers, 0, 1), idle.bytes-cap(oldest)
		Unmap(oldest)
	}
}
