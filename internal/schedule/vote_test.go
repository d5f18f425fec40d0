package schedule

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ckpt-go/ckpt/internal/clock"
	"github.com/ckpt-go/ckpt/internal/team"
)

// A network matches the ranks' reductions by their order, as MPI does.
type network struct {
	mu         sync.Mutex
	ranks      int
	reductions []*reduction
}

type reduction struct {
	max      []int64
	joined   int
	complete chan struct{}
}

type member struct {
	team.Team
	net          *network
	latency      time.Duration
	posted, open int
	failure      error // of each reduction
}

func (m *member) StartMax(values []int64) (func(bool) (bool, error), error) {
	m.net.mu.Lock()
	defer m.net.mu.Unlock()
	if m.posted == len(m.net.reductions) {
		m.net.reductions = append(m.net.reductions, &reduction{max: slices.Clone(values), complete: make(chan struct{})})
	}
	r := m.net.reductions[m.posted]
	for i, v := range values {
		r.max[i] = max(r.max[i], v)
	}
	r.joined++
	if r.joined == m.net.ranks {
		close(r.complete)
	}
	m.posted++
	m.open++
	earliest := time.Now().Add(m.latency)
	return func(wait bool) (bool, error) {
		if wait {
			<-r.complete
			time.Sleep(time.Until(earliest))
		}
		select {
		case <-r.complete:
		default:
			return false, nil
		}
		if time.Now().Before(earliest) {
			return false, nil
		}
		m.open--
		copy(values, r.max)
		return true, m.failure
	}, nil
}

// A program is a loop on a fake clock, where a deadlock is a panic.
type program struct {
	ranks, steps int
	duration     func(rank, step int) time.Duration
	latency      []time.Duration // after which a rank can see a result
	// With a chain, each rank begins a step only once the one before it has voted in it.
	chain bool
	// The last rank closes so many steps before the others.
	quitsEarly int
}

// A count is the step in which a result came, and the latest in which a rank had cast it.
type count struct{ step, cast int }

// run returns the counts, which must be the same on all ranks, and the number of reductions.
func (p program) run(t *testing.T) ([]count, int) {
	net, counts := &network{ranks: p.ranks}, make([][]count, p.ranks)
	synctest.Test(t, func(t *testing.T) {
		var wg sync.WaitGroup
		var batons []chan struct{}
		for range p.ranks + 1 {
			batons = append(batons, make(chan struct{}, p.steps))
		}
		for rank := range p.ranks {
			wg.Go(func() {
				m := &member{net: net}
				if p.latency != nil {
					m.latency = p.latency[rank]
				}
				poll := NewPoll(m, clock.System{}, 1)
				for step := range p.steps {
					if rank == p.ranks-1 && step >= p.steps-p.quitsEarly {
						break
					}
					if p.chain && rank > 0 {
						<-batons[rank]
					}
					time.Sleep(p.duration(rank, step))
					result, err := poll.Count()
					if result != nil {
						counts[rank] = append(counts[rank], count{step, int(result[0])})
					}
					if err := errors.Join(err, poll.Cast(func(values []int64) { values[0] = int64(step) })); err != nil {
						t.Error(err)
					}
					batons[rank+1] <- struct{}{}
				}
				if err := poll.Close(); err != nil || m.open > 0 {
					t.Errorf("Close leaves %d ballots: %v", m.open, err)
				}
			})
		}
		wg.Wait()
	})
	for rank, c := range counts {
		if rank == p.ranks-1 && p.quitsEarly > 0 {
			c = append(c, counts[0][min(len(c), len(counts[0])):]...)
		}
		if !slices.Equal(c, counts[0]) {
			t.Fatalf("the ranks counted at %v and at %v", c, counts[0])
		}
	}
	return counts[0], len(net.reductions)
}

func TestRanksAgreeWhateverTheirClocksSay(t *testing.T) {
	for seed := range uint64(300) {
		rng := rand.New(rand.NewPCG(seed, 0))
		p := program{ranks: 1 + rng.IntN(4), steps: 1 + rng.IntN(300), chain: seed%2 == 0}
		if p.ranks > 1 && seed%3 == 0 {
			p.quitsEarly = rng.IntN(2 * MaxRound)
		}
		durations := make([][]time.Duration, p.ranks)
		for rank := range durations {
			p.latency = append(p.latency, time.Duration(rng.IntN(2)*rng.IntN(300))*time.Millisecond)
			durations[rank] = make([]time.Duration, p.steps)
		}
		// Phases of a common pace, many of them on the verge of overdue, with lone hiccups.
		pace := time.Millisecond
		for step := range p.steps {
			if rng.IntN(30) == 0 {
				pace = time.Duration([]int{1, 1, 7, 20, 400}[rng.IntN(5)]) * time.Millisecond
			}
			for rank := range durations {
				durations[rank][step] = time.Duration(rng.Int64N(2 * int64(pace)))
				if rng.IntN(100) == 0 {
					durations[rank][step] = time.Second
				}
			}
		}
		p.duration = func(rank, step int) time.Duration { return durations[rank][step] }
		counts, _ := p.run(t)
		before := 0
		for _, c := range append(counts, count{p.steps, p.steps - 1}) {
			if c.step-before > MaxRound || c.cast < before || c.cast >= c.step {
				t.Fatalf("seed %d: the counts are %v", seed, counts)
			}
			before = c.step
		}
	}
}

func TestFastStepsSeldomVote(t *testing.T) {
	const steps = 100 * MaxRound
	p := program{ranks: 3, steps: steps, duration: func(int, int) time.Duration { return time.Millisecond }}
	if _, reductions := p.run(t); reductions > steps/MaxRound+10 {
		t.Errorf("%d steps took %d reductions", steps, reductions)
	}
}

func TestSuddenSlowStepsCutTheRoundShort(t *testing.T) {
	for slow := 100; slow < 100+MaxRound; slow++ {
		p := program{ranks: 3, steps: slow + 10, duration: func(rank, step int) time.Duration {
			if step < slow {
				return time.Millisecond
			}
			return time.Duration(400+rank) * time.Millisecond
		}}
		counts, _ := p.run(t)
		// From the third slow step on, each has the result of the one before.
		for step := slow + 2; step < p.steps; step++ {
			if !slices.Contains(counts, count{step, step - 1}) {
				t.Fatalf("with slow steps from %d on, the counts are %v", slow, counts)
			}
		}
	}
}

func TestAnErrorEndsThePoll(t *testing.T) {
	errBroken := errors.New("broken")
	poll := NewPoll(&member{net: &network{ranks: 1}, failure: errBroken}, clock.System{}, 1)
	_, _ = poll.Count()
	for range 2 * MaxRound {
		castErr := poll.Cast(func([]int64) {})
		if result, err := poll.Count(); result != nil || !errors.Is(err, errBroken) || !errors.Is(castErr, errBroken) {
			t.Fatalf("got %v, %v and %v", result, err, castErr)
		}
	}
	if err := poll.Close(); !errors.Is(err, errBroken) {
		t.Errorf("Close gives %v", err)
	}
}
