package simteam_test

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
)

func TestSoloConforms(t *testing.T) {
	if err := conform(team.Solo); err != nil {
		t.Fatal(err)
	}
}

func TestSimulatedTeamConforms(t *testing.T) {
	for seed := range uint64(10) {
		for _, hosts := range [][]string{simteam.Nodes(1), simteam.Nodes(2, 1), {"a", "b", "a", "c", "b"}} {
			simteam.Run(t, simteam.Config{Hosts: hosts, Seed: seed}, func(r *simteam.Rank) {
				all := r.NewTeam()
				r.Check(errors.Join(conform(all), all.Free()))
			})
		}
	}
}

// conform checks what team.Team promises, on t and on teams split from it. It is
// collective.
func conform(t team.Team) error {
	for _, check := range []func(team.Team) error{checkCollectives, checkSplit, checkSplitNode} {
		if err := check(t); err != nil {
			return err
		}
	}
	return nil
}

func checkCollectives(t team.Team) error {
	for _, check := range []func(team.Team) error{checkBcast, checkReductions, checkStartMax, checkExchange} {
		if err := check(t); err != nil {
			return err
		}
	}
	if t.Failed() || t.Probe() {
		return errors.New("a healthy team reports a death")
	}
	return nil
}

// expect returns err, or an error if got and want differ.
func expect[T comparable](what string, err error, got []T, want ...T) error {
	if err == nil && !slices.Equal(got, want) {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return err
}

func checkBcast(t team.Team) error {
	for root := range t.Size() {
		mine := bytes.Repeat([]byte{byte(t.Rank())}, 3*t.Rank()) // rank 0 has nothing
		got, err := t.Bcast(mine, root)
		if err := expect("Bcast", err, got, bytes.Repeat([]byte{byte(root)}, 3*root)...); err != nil {
			return err
		}
		clear(got) // the result is the caller's own
	}
	return nil
}

func checkReductions(t team.Team) error {
	rank, n := int64(t.Rank()), int64(t.Size())
	for op, want := range [][]int64{team.Sum: {n * (n + 1) / 2, n * (1 - n) / 2}, team.Min: {1, 1 - n}, team.Max: {n, 0}} {
		for _, copies := range []int{0, 1, 20} {
			values := slices.Repeat([]int64{rank + 1, -rank}, copies)
			if err := expect("Allreduce", t.Allreduce(values, team.Op(op)), values, slices.Repeat(want, copies)...); err != nil {
				return err
			}
		}
	}
	values := []int64{1, rank}
	sums, err := t.Exscan(values)
	return errors.Join(expect("Exscan", err, sums, rank, rank*(rank-1)/2), expect("Exscan's input", nil, values, 1, rank))
}

func checkStartMax(t team.Team) error {
	for _, wait := range []bool{false, true} {
		values := []int64{int64(t.Rank()), -int64(t.Rank())}
		done, err := t.StartMax(values)
		if err == nil {
			err = checkReductions(t) // other collectives may overtake it
		}
		for finished := false; err == nil && !finished; runtime.Gosched() {
			finished, err = done(wait)
		}
		if err := expect("StartMax", err, values, int64(t.Size()-1), 0); err != nil {
			return err
		}
		if finished, err := done(false); !finished || err != nil {
			return errors.Join(errors.New("StartMax is no longer done"), err)
		}
	}
	return nil
}

// checkExchange sends each rank a series of messages, of which the first is empty.
// The sender has only two buffers, so it depends on their release.
func checkExchange(t team.Team) error {
	const series = 5
	message := func(from, to, i int) []byte { return bytes.Repeat([]byte{byte(from), byte(to), byte(i)}, i) }
	out, buffers := make(chan team.Message), make(chan []byte, 2)
	buffers <- nil
	buffers <- nil
	go func() {
		defer close(out)
		for i := range series {
			for to := range t.Size() {
				data := append(<-buffers, message(t.Rank(), to, i)...)
				out <- team.Message{To: to, Data: data, Sent: func() { buffers <- data[:0] }}
			}
		}
	}()
	var wrong error
	counts := make([]int, t.Size())
	err := t.Exchange(out, func(from int, data []byte) {
		wrong = errors.Join(wrong, expect("message", nil, data, message(from, t.Rank(), counts[from])...))
		counts[from]++
	})
	return errors.Join(wrong,
		expect("messages from each rank", err, counts, slices.Repeat([]int{series}, t.Size())...),
		expect("released buffers", nil, []int{len(buffers)}, 2),
		team.Deliver(t, nil, func(int, []byte) { panic("nothing was sent") }))
}

func checkSplit(t team.Team) error {
	half, err := t.Split(t.Rank() % 2)
	if err != nil {
		return err
	}
	return errors.Join(
		expect("Split's rank and size", nil, []int{half.Rank(), half.Size()}, t.Rank()/2, (t.Size()+1-t.Rank()%2)/2),
		checkCollectives(half), half.Free())
}

func checkSplitNode(t team.Team) error {
	var rank, size int
	for root := range t.Size() {
		host, err := t.Bcast([]byte(t.Host()), root)
		if err != nil {
			return err
		}
		if root == t.Rank() {
			rank = size
		}
		if string(host) == t.Host() {
			size++
		}
	}
	node, err := t.SplitNode()
	if err != nil {
		return err
	}
	return errors.Join(
		expect("SplitNode's rank and size", nil, []int{node.Rank(), node.Size()}, rank, size),
		expect("SplitNode's abilities", nil, []team.Abilities{node.Can()}, t.Can()),
		checkCollectives(node), node.Free())
}
