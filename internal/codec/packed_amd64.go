//go:build !purego

package codec

// These functions do a multiple of four groups, return how many, and advance l past them. Those
// that unpack rely on readPacked, which has checked the widths against the rows.

func packSignedVector(l *lanes, src []byte) int {
	n := l.vectorGroups(src)
	if n > 0 {
		row := &l.rows[:(n+1)*groupBytes][0]
		l.advance(packSignedAVX2(l.table(), row, &l.widths[0], &src[0], n, l.filled, l.word))
		l.widths = l.widths[n:]
	}
	return n
}

func packRestsVector(l *lanes, f fixedPoint, dst, src []byte) int {
	n := l.vectorGroups(src)
	if n > 0 {
		row, fixed := &l.rows[:(n+1)*groupBytes][0], &dst[:n*groupBytes][0]
		l.advance(packRestsAVX2(l.table(), row, &l.widths[0], &src[0], n, l.filled, l.word, fixed, f.top))
		l.widths = l.widths[n:]
	}
	return n
}

func unpackSignedVector(l *lanes, dst []byte) int {
	n := l.vectorGroups(dst)
	if n > 0 {
		l.advance(unpackSignedAVX2(l.table(), &l.rows[0], &l.widths[0], &dst[0], n, l.filled, l.word))
		l.widths = l.widths[n:]
	}
	return n
}

func unpackRestsVector(l *lanes, f fixedPoint, p []byte) int {
	n := l.vectorGroups(p)
	if n > 0 {
		l.advance(unpackRestsAVX2(l.table(), &l.rows[0], &l.widths[0], &p[0], n, l.filled, l.word, f.offset()))
		l.widths = l.widths[n:]
	}
	return n
}

func (l *lanes) vectorGroups(words []byte) int {
	if !useAVX2 {
		return 0
	}
	return min(len(words)/groupBytes, len(l.widths)) &^ 3
}

func (l *lanes) advance(bytes, filled int) { l.rows, l.filled = l.rows[bytes:], filled }

func (l *lanes) table() *laneTable { return &laneTables[l.word/8] }

// A laneTable has the kernels' operands for one size of word, because a load is cheaper than a move
// to a vector register. A shift reads two entries, and uses the first.
type laneTable struct {
	mask, sign     [65]uint64  // by a group's width
	filled, free   [65]uint64  // bits in a lane of the row, by those that are filled before the group
	advance, empty [129]uint64 // bytes to the next row and a shift that clears it, by those after
	width          [65]byte    // by the number of leading zeros
}

var laneTables = [2]laneTable{newLaneTable(32), newLaneTable(64)}

func newLaneTable(size int) (t laneTable) {
	masks := &lowBits[size/64]
	for n := range size + 1 {
		t.mask[n], t.sign[n] = masks[n], masks[n]^masks[max(n-1, 0)]
		t.filled[n], t.free[n], t.width[n] = uint64(n), uint64(size-n), byte(size-n)
		t.advance[size+n], t.empty[size+n] = groupBytes, uint64(size)
	}
	return t
}

//go:noescape
func packSignedAVX2(t *laneTable, row, widths, p *byte, groups, filled, word int) (advanced, left int)

//go:noescape
func packRestsAVX2(t *laneTable, row, widths, p *byte, groups, filled, word int, fixed *byte, top int) (advanced, left int)

//go:noescape
func unpackSignedAVX2(t *laneTable, row, widths, p *byte, groups, filled, word int) (advanced, left int)

//go:noescape
func unpackRestsAVX2(t *laneTable, row, widths, p *byte, groups, filled, word int, offset uint64) (advanced, left int)
