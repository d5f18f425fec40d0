package simteam

import (
	"fmt"
	"slices"

	"github.com/ckpt-go/ckpt/internal/clock"
	"github.com/ckpt-go/ckpt/internal/team"
)

// A member is one rank's handle on a team. It implements team.Team.
type member struct {
	*comm
	rank     int
	position int    // of this rank's next collective in the team's sequence
	inside   string // the collective that a goroutine is in
	freed    bool
}

func (m *member) Rank() int           { return m.rank }
func (m *member) Size() int           { return len(m.processes) }
func (m *member) Host() string        { return m.processes[m.rank].host }
func (m *member) Can() team.Abilities { return m.processes[m.rank].can }
func (m *member) Probe() bool         { return m.Failed() }

// Watch does nothing, because the job's timeout reports a hang.
func (m *member) Watch(*clock.Watchdog) {}

func (m *member) Failed() bool {
	m.job.mu.Lock()
	defer m.job.mu.Unlock()
	return m.root.failed
}

// do enters the team's next collective, and runs body with the job's lock held.
func (m *member) do(what call, in input, body func(*collective) error) error {
	j, p := m.job, m.processes[m.rank]
	j.mu.Lock()
	defer j.mu.Unlock()
	p.progress.Add(1)
	if what.name != "Free" {
		p.entered++
		if p.entered == p.diesAt {
			j.kill(p)
		}
	}
	if err := m.checkUse(what); err != nil {
		return err
	}
	op := m.collectiveAt(m.position, what)
	if op.call != what {
		return j.misuse("rank %d of %s calls %v where another rank calls %v", m.rank, m.name, what, op.call)
	}
	in.entered = true
	op.inputs[m.rank] = in
	op.entered++
	if op.complete() {
		delete(m.pending, m.position)
	}
	m.position++
	m.notify()

	m.inside = what.name
	if !p.can.Concurrent {
		p.inside = what.name
	}
	defer func() { m.inside, p.inside = "", "" }()
	return body(op)
}

// checkUse returns an error unless this rank may enter a collective now.
func (m *member) checkUse(what call) error {
	var problem string
	switch p := m.processes[m.rank]; {
	case m.err() != nil:
		return m.err()
	case m.freed:
		problem = "after Free"
	case m.inside != "":
		problem = "while another goroutine is in " + m.inside
	case p.inside != "":
		problem = "while it is in " + p.inside + " of another team, and is not Concurrent"
	case !p.running && !p.can.Concurrent:
		problem = "after its program has returned, and is not Concurrent"
	default:
		return nil
	}
	return m.job.misuse("rank %d of %s calls %v %s", m.rank, m.name, what, problem)
}

// leave waits until this rank may leave a collective whose result depends only on
// some ranks' inputs. MPI lets it go on without waiting for the others.
func (m *member) leave(op *collective, needed []input) error {
	if !op.eager {
		return m.leaveInOrder(op, m.rank)
	}
	return m.await(func() bool { return !slices.ContainsFunc(needed, func(in input) bool { return !in.entered }) })
}

func (m *member) Bcast(data []byte, root int) ([]byte, error) {
	var in input
	if m.rank == root {
		in.data = slices.Clone(data)
	}
	err := m.do(call{name: "Bcast", param: root}, in, func(op *collective) error {
		err := m.leave(op, op.inputs[root:root+1])
		if m.rank != root {
			data = alignedCopy(op.inputs[root].data)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return data, nil
}

// reduce stores in dst the combination of the inputs' values.
func reduce(dst []int64, inputs []input, op team.Op) {
	copy(dst, inputs[0].values)
	for _, in := range inputs[1:] {
		for i, v := range in.values {
			switch op {
			case team.Sum:
				dst[i] += v
			case team.Min:
				dst[i] = min(dst[i], v)
			case team.Max:
				dst[i] = max(dst[i], v)
			}
		}
	}
}

func (m *member) Allreduce(values []int64, operator team.Op) error {
	return m.do(call{"Allreduce", len(values), int(operator)}, input{values: slices.Clone(values)}, func(op *collective) error {
		err := m.leaveInOrder(op, m.rank)
		if err == nil {
			reduce(values, op.inputs, operator)
		}
		return err
	})
}

func (m *member) Exscan(values []int64) ([]int64, error) {
	sums := make([]int64, len(values))
	err := m.do(call{name: "Exscan", length: len(values)}, input{values: slices.Clone(values)}, func(op *collective) error {
		lower := op.inputs[:m.rank]
		err := m.leave(op, lower)
		if err == nil && len(lower) > 0 {
			reduce(sums, lower, team.Sum)
		}
		return err
	})
	return sums, err
}

func (m *member) StartMax(values []int64) (done func(wait bool) (bool, error), _ error) {
	err := m.do(call{name: "StartMax", length: len(values)}, input{values: slices.Clone(values)}, func(op *collective) error {
		done = m.pollMax(op, values)
		return nil
	})
	return done, err
}

// pollMax returns the function that completes a StartMax. Even once all ranks have
// entered, that function reports a few more times that the result is not there.
func (m *member) pollMax(op *collective, values []int64) func(wait bool) (bool, error) {
	delay := op.rand(m.rank).IntN(3)
	var finished bool
	var err error
	return func(wait bool) (bool, error) {
		m.job.mu.Lock()
		defer m.job.mu.Unlock()
		switch {
		case finished:
			return true, err
		case wait || m.err() != nil:
		case !op.complete():
			return false, nil
		case delay > 0:
			delay--
			return false, nil
		}
		finished, err = true, m.await(op.complete)
		if err == nil {
			reduce(values, op.inputs, team.Max)
		}
		return true, err
	}
}

func (m *member) Split(color int) (team.Team, error) { return m.split("Split", int64(color)) }

func (m *member) SplitNode() (team.Team, error) {
	return m.split("SplitNode", int64(slices.Index(m.job.config.Hosts, m.Host())))
}

func (m *member) split(name string, color int64) (child team.Team, _ error) {
	err := m.do(call{name: name}, input{values: []int64{color}}, func(op *collective) error {
		if err := m.leaveInOrder(op, m.rank); err != nil {
			return err
		}
		if op.children == nil {
			op.children = map[int64]*comm{}
		}
		if op.children[color] == nil {
			var processes []*process
			for rank, in := range op.inputs {
				if in.values[0] == color {
					processes = append(processes, m.processes[rank])
				}
			}
			c := m.job.newComm(fmt.Sprintf("%s/%s(%d) at call %d", m.name, name, color, m.position), processes)
			c.root, op.children[color] = m.root, c
		}
		child = op.children[color].join(m.processes[m.rank])
		return nil
	})
	return child, err
}

// Free waits for no other rank, and succeeds on a team that has failed.
func (m *member) Free() error {
	err := m.do(call{name: "Free"}, input{}, func(*collective) error {
		m.freed = true
		m.unfreed = slices.DeleteFunc(m.unfreed, func(rank int) bool { return rank == m.rank })
		return nil
	})
	if m.Failed() {
		return nil
	}
	return err
}
