package aggregate

import (
	"cmp"
	"sync"
	"time"

	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/layout"
)

// Gauges are what a rank has measured in its attempts on one tier.
type gauges struct {
	// storageRate is the bytes a second that the storage takes from the group while it has
	// work. Only a leader measures it. It is zero until a large attempt has been written.
	storageRate float64
	gains       map[arrayName]*gain
	// idle reports whether the rank's cores have had time to spare lately.
	idle func() bool
}

type arrayName struct {
	variable string
	part     layout.Part
}

func newGauges(node team.Team) gauges {
	if node.Can().Simulated { // A pretend host has no cores to measure.
		return gauges{idle: func() bool { return false }}
	}
	return gauges{idle: newIdleMeter(node.Size())}
}

// noteStorage records that the storage was busy for some time with so many bytes.
func (g *gauges) noteStorage(bytes int64, busy time.Duration) {
	if bytes < segmentSize || busy <= 0 { // The time of a small write is mostly latency.
		return
	}
	rate := float64(bytes) / busy.Seconds()
	g.storageRate = (cmp.Or(g.storageRate, rate) + rate) / 2
}

// A load measures how much work the storage has had in one attempt, and for how long it has had
// none. Its methods are safe for concurrent use.
type load struct {
	mu        sync.Mutex
	segments  int // that wait to be written
	bytes     int64
	idle      time.Duration
	idleSince time.Time
}

// begin notes that a segment is ready to be written.
func (l *load) begin(bytes int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.segments == 0 {
		l.idle += time.Since(l.idleSince)
	}
	l.segments++
	l.bytes += bytes
}

// end notes that a segment has been written.
func (l *load) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.segments--
	l.idleSince = time.Now()
}

// A gain is what compressing one array has lately brought, and what it has cost.
type gain struct {
	// These are sums over the array's chunks, in which each chunk counts less than the next.
	raw, stored, seconds float64
	// After a chunk that hardly shrinks, the next few are passed over. That pause doubles
	// with each such chunk in a row.
	pause, skip int
	tried       bool // in the attempt at hand or, before that has begun, in the last one
}

const (
	// leastGain is the part of its bytes that a chunk must lose to be worth decoding.
	leastGain = 1.0 / 16
	maxPause  = 16
)

func (g *gain) note(raw, stored int, took time.Duration) {
	const decay = 15.0 / 16
	g.raw, g.stored, g.seconds = decay*g.raw+float64(raw), decay*g.stored+float64(stored), decay*g.seconds+took.Seconds()
	g.pause = min(2*g.pause+1, maxPause)
	if float64(raw-stored) >= leastGain*float64(raw) {
		g.pause = 0
	}
	g.skip, g.tried = g.pause, true
}

// shrinks reports whether the array is known to be worth compressing.
func (g *gain) shrinks() bool { return g.raw > 0 && g.raw-g.stored >= leastGain*g.raw }
