package libc

import "testing"

func borrow(t *testing.T, size int) Loan {
	t.Helper()
	l, err := Borrow(size)
	if err != nil || len(l.Bytes) != size || !Owns(l.Bytes) {
		t.Fatalf("borrowing %d bytes gives %d: %v", size, len(l.Bytes), err)
	}
	return l
}

func TestLoansAreReusedAndFewAreKept(t *testing.T) {
	for _, size := range []int{1, 1<<20 + 8, maxIdleBytes} {
		var loans []Loan
		for range 2 * maxIdleBuffers {
			loans = append(loans, borrow(t, size))
		}
		for _, l := range loans {
			l.Return()
		}
		mapped := 0
		for _, m := range live.mappings {
			mapped += len(m)
		}
		if mapped > maxIdleBytes || len(live.mappings) > maxIdleBuffers {
			t.Errorf("after loans of %d bytes, %d stay in %d mappings", size, mapped, len(live.mappings))
		}
	}
	first := borrow(t, 5000)
	first.Bytes[0] = 7
	first.Return()
	second := borrow(t, 6000)
	defer second.Return()
	if second.Bytes[0] != 7 {
		t.Error("a returned buffer is not reused")
	}
}

func TestOnlyForeignMemoryGetsAStandIn(t *testing.T) {
	own := borrow(t, 100)
	defer own.Return()
	for _, b := range [][]byte{own.Bytes[10:20], make([]byte, 10)} {
		l, err := StandIn(b)
		if err != nil || len(l.Bytes) != len(b) || !Owns(l.Bytes) || (address(l.Bytes) == address(b)) != Owns(b) {
			t.Errorf("the stand-in of %p is %p: %v", b, l.Bytes, err)
		}
		l.Return()
	}
}
