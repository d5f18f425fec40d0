package schedule

import (
	"cmp"
	"time"

	"github.com/ckpt-go/ckpt/internal/clock"
	"github.com/ckpt-go/ckpt/internal/team"
)

// A poll lets the ranks of a loop decide things in the same step, at almost
// no cost to the steps between.
//
// Steps are grouped into rounds, whose length follows the speed of the steps. All
// ranks cast a ballot in the last step of a round, and wait for the result in the
// step after it.
//
// When steps become slow of a sudden, a round must be cut short. No rank can just
// wait for an early vote: by its own clock another may see no need for one, go on,
// and wait in the program for the first. So a rank that finds the round overdue
// casts the round's ballot early, and from then on has an extra one out for each
// step of the round. Once the first shows that all ranks do so, it is safe to wait
// for an extra one, and a rank promises that in the ballot. The round ends at the
// first ballot in which all have promised. If it runs its course, the ranks that
// were not early make up for the extra ballots.

// MaxRound is the most steps in a round. capi/scr/scr.c relies on its value.
const MaxRound = 32

const (
	targetRound = 100 * time.Millisecond
	overdue     = 2 * targetRound
)

// The poll's own fields come before the caller's. All are reduced to their maximum.
const (
	someEarly = iota
	someOnTime
	someUnpromised
	someOpen // rather than in Close
	stepTime // in nanoseconds
	ownFields
)

// A ballot holds this rank's values, and then the result.
type ballot struct {
	values  []int64
	arrived func(wait bool) (bool, error) // nil once it has
}

// A Poll is a series of votes. In each step, every rank calls Count and then Cast.
// After an error it is useless, and returns that error.
type Poll struct {
	team   team.Team
	clock  clock.Clock
	fields int
	err    error

	length, position int       // of the round and within it, in steps
	ballots          []*ballot // the round's own, then one for each position from 1
	promised         bool      // to wait for the last of them
	spent            []*ballot // of the round before, and perhaps still under way

	roundBegan, stepBegan time.Time
	lastStep, longestStep time.Duration
}

// NewPoll returns a poll with so many fields in a ballot. It needs t to itself.
func NewPoll(t team.Team, c clock.Clock, fields int) *Poll {
	now := c.Now()
	return &Poll{team: t, clock: c, fields: fields, length: 1, position: -1, roundBegan: now, stepBegan: now}
}

// Count returns the highest value of each field if a round has ended, and
// otherwise nil. It is collective, but waits only for what other ranks did in
// earlier steps.
func (p *Poll) Count() ([]int64, error) {
	now := p.clock.Now()
	p.lastStep, p.stepBegan = now.Sub(p.stepBegan), now
	p.longestStep = max(p.longestStep, p.lastStep)
	p.position++
	result := p.decide(p.position == p.length)
	if result == nil || p.err != nil {
		return nil, p.err
	}
	p.roundBegan = now
	return result[ownFields:], nil
}

// decide ends the round and returns its result, if all ranks have promised or it
// has run its course.
func (p *Poll) decide(over bool) (result []int64) {
	switch last := len(p.ballots) - 1; {
	case p.err != nil:
		return nil
	case p.promised && p.await(p.ballots[last])[someUnpromised] == 0:
		result = p.ballots[last].values
	case !over:
		return nil
	default:
		p.pad(1) // which only Close lacks
		result = p.await(p.ballots[0])
		if result[someEarly] != 0 {
			p.pad(p.length)
		}
	}
	p.retire()
	p.position, p.promised = 0, false
	if result[stepTime] > 0 {
		p.length = min(max(int(int64(targetRound)/result[stepTime]), 1), 2*p.length, MaxRound)
	}
	return result
}

// Cast has fill write this rank's values into a ballot of zeros, if one is due.
// It is collective, and never waits.
func (p *Poll) Cast(fill func(values []int64)) error {
	elapsed, last := p.stepBegan.Sub(p.roundBegan), p.position == p.length-1
	first := len(p.ballots) == 0
	if p.err != nil || first && !last && max(elapsed, p.lastStep) <= overdue {
		return p.err
	}
	values := p.blank()
	values[someOpen] = 1
	values[stepTime] = int64(max(p.lastStep, elapsed/time.Duration(max(p.position, 1))))
	fill(values[ownFields:])
	switch {
	case first && last:
		values[someOnTime] = 1
		p.post(values)
	case first:
		values[someEarly] = 1
		p.post(values)
		p.pad(p.position + 1)
	default:
		p.promised = p.test(p.ballots[0], false) && p.ballots[0].values[someOnTime] == 0
		if p.promised {
			values[someUnpromised] = 0
		}
		p.post(values)
	}
	p.test(p.ballots[len(p.ballots)-1], false) // MPI moves messages only while it is called
	return p.err
}

// Horizon returns how long it may be from the ballot that is cast now until the
// result of the next, if steps get no slower than they have been. It is local.
func (p *Poll) Horizon() time.Duration { return overdue + 2*p.lastStep + p.longestStep }

// Close leaves no ballot under way. It is collective, and casts blank ballots until
// all ranks are in it, since some may have made more steps.
func (p *Poll) Close() error {
	for result := p.decide(true); result != nil && result[someOpen] != 0; {
		result = p.decide(true)
	}
	p.retire()
	p.retire() // after an error, the round's own are left too
	return p.err
}

// retire waits for the ballots of the round before, which all ranks have cast by now.
func (p *Poll) retire() {
	for _, b := range p.spent {
		p.await(b)
	}
	p.spent, p.ballots = p.ballots, nil
}

func (p *Poll) blank() []int64 {
	values := make([]int64, ownFields+p.fields)
	values[someUnpromised] = 1
	return values
}

// pad casts blank ballots until the round has n.
func (p *Poll) pad(n int) {
	for len(p.ballots) < n {
		p.post(p.blank())
	}
}

func (p *Poll) post(values []int64) {
	b := &ballot{values: values}
	p.ballots = append(p.ballots, b)
	if p.err != nil {
		return
	}
	b.arrived, p.err = p.team.StartMax(values)
	if p.err != nil {
		b.arrived = nil
	}
}

// test reports whether b holds its result.
func (p *Poll) test(b *ballot, wait bool) bool {
	if b.arrived != nil {
		done, err := b.arrived(wait)
		p.err = cmp.Or(p.err, err)
		if done || err != nil {
			b.arrived = nil
		}
	}
	return b.arrived == nil
}

func (p *Poll) await(b *ballot) []int64 {
	p.test(b, true)
	return b.values
}
