package bench

import (
	"math"
	"strconv"
	"unsafe"

	"github.com/ckpt-go/ckpt"
)

const particlesWorkload = "particles"

func init() { workloads[particlesWorkload] = newParticles }

// A position is the first column of the particles. X runs up to the number of
// ranks that save, and Y and Z up to 1.
type position struct{ ID, X, Y, Z float64 }

const positionWords = 4

// particles are one rank's rows of a position and some further columns.
type particles struct {
	positions []position
	columns   [][]float64
	part      int
	owner     func(*position) int
	data      []float64 // backs positions and columns, except in a reshaped state
}

func newParticles(c Config, _, part int, _ bool) (state, error) {
	words := positionWords + c.Vars - 1
	n := int(c.Size / 8 / int64(words))
	p := &particles{part: part, data: make([]float64, n*words), owner: func(at *position) int { return int(at.X) }}
	for i := range p.data {
		p.data[i] = float64(mix(uint64(part*len(p.data)+i)*golden)>>24) / (1 << 40)
	}
	p.positions = unsafe.Slice((*position)(unsafe.Pointer(&p.data[0])), n)
	for i := range p.positions {
		p.positions[i].ID = float64(part*n + i)
		p.positions[i].X = min(float64(part)+p.positions[i].X, math.Nextafter(float64(part+1), 0))
	}
	for at := positionWords * n; at < len(p.data); at += n {
		p.columns = append(p.columns, p.data[at:at+n:at+n])
	}
	return p, nil
}

func (p *particles) vars() []ckpt.Var {
	vars := []ckpt.Var{ckpt.RowsBy("v0", &p.positions, p.owner)}
	for i := range p.columns {
		vars = append(vars, ckpt.Rows("v"+strconv.Itoa(i+1), &p.columns[i]).Follow("v0"))
	}
	return vars
}

func (p *particles) memory() []byte { return memoryOf(p.data) }

// change moves some particles within their rank.
func (p *particles) change() {
	n := len(p.positions)
	for i := range int(math.Ceil(float64(n) * changedFraction)) {
		p.positions[n*3/10+i].Y *= 0.999
	}
	for _, column := range p.columns {
		changeSome(column)
	}
}

func (p *particles) erase() {
	clear(p.positions)
	for _, column := range p.columns {
		clear(column)
	}
}

// digest combines each value with its particle's id. It ignores particles that belong on another
// rank, so that a misplaced particle changes the sum.
func (p *particles) digest() int64 {
	var sum uint64
	for i, at := range p.positions {
		h := mix(math.Float64bits(at.ID))
		for _, x := range [...]float64{at.X, at.Y, at.Z} {
			h = mix(h ^ math.Float64bits(x))
		}
		for _, column := range p.columns {
			h = mix(h ^ math.Float64bits(column[i]))
		}
		if p.owner(&p.positions[i]) == p.part {
			sum += h
		}
	}
	return int64(sum)
}

// reshaped cuts slabs across Z, so each reader needs particles from every writer.
func (p *particles) reshaped(parts, part int) state {
	return &particles{part: part, columns: make([][]float64, len(p.columns)), owner: func(at *position) int { return int(at.Z * float64(parts)) }}
}
