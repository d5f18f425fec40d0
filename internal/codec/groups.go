package codec

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/format"
)

// Residuals are stored in groups, each with the width of its largest. The width says which of four
// streams gets the group's top bits, so each stream has residuals of one size for its Huffman code.
// Several residuals share a byte there, and so can cost less than a bit each. The bits below the top
// are noise, and fill the lanes of some rows as they are.
const (
	groupSize = 16
	topBits   = 4 // the most that go to a stream, and so also the number of streams
)

// A groupForm tells how the groups of one width are stored. The assembly knows its layout.
type groupForm struct {
	stream   uint32 // from 1 to topBits, or 0 if the group is all zeros
	topBits  uint32 // that each residual takes in the stream: 0, 1, 2 or 4
	lowBits  uint32
	topMask  uint32
	lowMask  uint32
	_        [3]uint32
	position [groupSize / 2]uint32 // of each top within its half of the group
}

var groupForms = func() (forms [33]groupForm) {
	for width := range uint32(len(forms)) {
		f := &forms[width]
		f.stream = min(width, topBits)
		f.topBits, f.lowBits = [...]uint32{0, 1, 2, 4, 4}[f.stream], width-f.stream
		f.topMask, f.lowMask = 1<<f.topBits-1, 1<<f.lowBits-1
		for k := range f.position {
			f.position[k] = uint32(k) * f.topBits
		}
	}
	return forms
}()

// groupParts are the parts of some groups, and how far each has been filled or read.
type groupParts struct {
	widths []byte
	tops   []byte              // holds all streams, and groupSlack bytes after them
	at     [topBits + 1]int    // in tops, for each stream
	rows   [][groupSize]uint32 // with two to spare
	bit    int                 // in each lane of the rows
}

const groupSlack = 8

type groupEncoder struct{ groupParts }

// encode writes at least one residual, which must have room for overshoot more. The lags are those of their axes.
func (e *groupEncoder) encode(w *writer, residuals []uint32, lags []int, planes *planesEncoder) {
	n := (len(residuals) + groupSize - 1) / groupSize
	clear(residuals[len(residuals) : n*groupSize])
	groups := view[[groupSize]uint32](elem.Bytes(residuals[:n*groupSize]))
	room := n*groupSize/2 + groupSlack
	resize(&e.widths, n)
	resize(&e.tops, (topBits+1)*room)
	resize(&e.rows, n+2)[0], e.bit = [groupSize]uint32{}, 0
	for stream := range e.at {
		e.at[stream] = stream * room
	}
	e.pack(groups)
	planes.encodeBytes(w, e.widths, lags, groupSize)
	for stream := 1; stream <= topBits; stream++ {
		for block := range slices.Chunk(e.tops[stream*room:e.at[stream]], blockWords) {
			planes.streams.encode(w, block, 0)
		}
	}
	w.bytes(elem.Bytes(e.rows[:(e.bit+31)/32])...)
}

func (p *groupParts) pack(groups [][groupSize]uint32) {
	if packGroupsVector(p, groups) {
		return
	}
	for i := range groups {
		g, all := &groups[i], uint32(0)
		for _, u := range g {
			all |= u
		}
		width := bits.Len32(all)
		p.widths[i] = byte(width)
		if width == 0 {
			continue
		}
		f, tops := &groupForms[width], uint64(0)
		for k := groupSize - 1; k >= 0; k-- {
			tops = tops<<(f.topBits&63) | uint64(g[k]>>(f.lowBits&31))
		}
		le.PutUint64(p.tops[p.at[f.stream]:], tops)
		p.at[f.stream] += int(f.topBits) * groupSize / 8
		if f.lowBits > 0 {
			row, next, mask := &p.rows[p.bit/32], &p.rows[p.bit/32+1], f.lowMask
			for k, u := range g {
				both := uint64(u&mask) << (p.bit & 31)
				row[k], next[k] = row[k]|uint32(both), uint32(both>>32)
			}
			p.bit += int(f.lowBits)
		}
	}
}

type groupDecoder struct{ groupParts }

// decode fills residuals, which must have room for overshoot more.
func (d *groupDecoder) decode(residuals []uint32, r *format.Reader, planes *planesDecoder) {
	groups := (len(residuals) + groupSize - 1) / groupSize
	planes.decodeColumn(resize(&d.widths, groups), r, 1, 0)
	var counts [256]int
	for _, width := range d.widths {
		counts[width]++
	}
	var sizes [topBits + 1]int
	valid, lowBits := 0, 0
	for width := range groupForms {
		f := &groupForms[width]
		sizes[f.stream] += counts[width] * int(f.topBits) * groupSize / 8
		valid, lowBits = valid+counts[width], lowBits+counts[width]*int(f.lowBits)
	}
	if valid < groups {
		r.Fail(fmt.Errorf("%d groups are wider than their residuals", groups-valid))
	}
	tops, end := resize(&d.tops, groups*groupSize/2+groupSlack), 0
	for stream, size := range sizes {
		d.at[stream], end = end, end+size
		for block := range slices.Chunk(tops[end-size:end], blockWords) {
			planes.streams.decode(block, r, 0)
		}
	}
	rows := (lowBits + 31) / 32
	copy(elem.Bytes(resize(&d.rows, rows+2)), r.Bytes(rows*groupSize*4))
	d.bit = 0
	if r.Err() == nil {
		d.unpack(view[[groupSize]uint32](elem.Bytes(residuals[:groups*groupSize])))
	}
}

func (p *groupParts) unpack(groups [][groupSize]uint32) {
	if unpackGroupsVector(p, groups) {
		return
	}
	for i, width := range p.widths {
		g, f := &groups[i], &groupForms[width]
		tops, mask := le.Uint64(p.tops[p.at[f.stream]:]), f.topMask
		p.at[f.stream] += int(f.topBits) * groupSize / 8
		for k := range g {
			g[k], tops = uint32(tops)&mask, tops>>(f.topBits&63)
		}
		if f.lowBits > 0 {
			row, next, mask := &p.rows[p.bit/32], &p.rows[p.bit/32+1], f.lowMask
			for k := range g {
				g[k] = g[k]<<(f.lowBits&31) | uint32((uint64(next[k])<<32|uint64(row[k]))>>(p.bit&31))&mask
			}
			p.bit += int(f.lowBits)
		}
	}
}
