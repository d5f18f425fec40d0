package shuffle

// A set of ids notices those that are added twice.
type set struct {
	slots []int64 // zero is a free slot
	zero  bool    // whether it has the id zero
	count int
	twice []int64 // the least such id, if there is one
}

func newSet(expected int) *set { return &set{slots: make([]int64, 2*expected+64)} }

// clear forgets the ids, but not the duplicate.
func (s *set) clear() {
	clear(s.slots)
	s.zero, s.count = false, 0
}

// add enters records, each an id.
func (s *set) add(records []byte) {
	for s.count+len(records)/8 > len(s.slots)/4*3 {
		s.grow()
	}
	prefetched(s.slots, records, 8, func(records []byte, places []int) {
		for i, id := range viewAs[int64](records)[:len(places)] {
			if !s.insert(id, places[i]) {
				s.twice = keepLeast(s.twice, id)
			}
		}
	})
}

// insert reports whether id, whose place is at, is new.
func (s *set) insert(id int64, at int) (isNew bool) {
	if id == 0 {
		isNew, s.zero = !s.zero, true
		return isNew
	}
	for s.slots[at] != 0 {
		if s.slots[at] == id {
			return false
		}
		at++
		if at == len(s.slots) {
			at = 0
		}
	}
	s.slots[at] = id
	s.count++
	return true
}

func (s *set) grow() {
	old := s.slots
	s.slots, s.count = make([]int64, 2*len(old)), 0
	for _, id := range old {
		if id != 0 {
			s.insert(id, placeOf(id, len(s.slots)))
		}
	}
}
