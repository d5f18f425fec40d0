package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/ckpt-go/ckpt/layout"
)

// Peers tells [Compare] how to start the contenders. Each command is a program
// and its arguments.
type Peers struct {
	Ranks  int
	Serve  []string // starts Ranks ranks that call Serve
	ADIOS2 []string // starts Ranks ranks of adios2/driver.c; if empty, ADIOS2 is left out
	Fio    string   // the fio program; if empty, the raw device is not measured
}

// A peer is a separate program that runs once in each round.
type peer interface {
	round(round int) ([]sample, error)
	close() error
}

// Compare is like [Run], but it also measures contenders that are separate programs, which take
// turns in each round. It launches the MPI jobs itself, so call it from a process that is not a
// rank.
func Compare(ctx context.Context, c Config, peers Peers, progress io.Writer) (_ *Report, err error) {
	if err := c.Validate(peers.Ranks); err != nil {
		return nil, err
	}
	if len(peers.Serve) == 0 || len(peers.ADIOS2) > 0 && c.Workload != fieldWorkload && c.Workload != rawWorkload {
		return nil, badConfig("a comparison needs a command that serves, and ADIOS2 the %s or %s workload", fieldWorkload, rawWorkload)
	}
	if c.Dir, err = filepath.Abs(c.Dir); err != nil {
		return nil, err
	}
	if c.Dir, err = os.MkdirTemp(c.Dir, "ckbench-"); err != nil {
		return nil, err
	}
	report := new(Report)
	started, err := peers.start(ctx, c, report, progress)
	defer func() {
		for _, p := range started {
			err = errors.Join(err, p.close())
		}
		err = errors.Join(err, os.RemoveAll(c.Dir))
	}()
	if err != nil {
		return nil, err
	}
	for round := range c.Rounds + 1 {
		for i, p := range started {
			if i == 1 {
				_, _ = fmt.Fprintf(progress, "round %d/%d: other programs\n", round, c.Rounds)
			}
			samples, err := p.round(round)
			if err != nil {
				return nil, err
			}
			report.add(round, samples)
		}
	}
	report.summarize()
	return report, nil
}

// start launches the peers. It returns those that it has started even if it fails, so that the
// caller can close them. The first peer is the job that calls Serve, which fills in header.
func (ps Peers) start(ctx context.Context, c Config, header *Report, progress io.Writer) ([]peer, error) {
	ours, err := startWorker(ctx, "the MPI job", ps.Serve, progress)
	if err != nil {
		return nil, err
	}
	started := []peer{ours}
	if err := ours.ask(c, header); err != nil {
		return started, err
	}
	if ps.Fio != "" {
		started = append(started, &fio{ctx: ctx, program: ps.Fio, dir: c.Dir, bytes: header.Bytes})
	}
	if len(ps.ADIOS2) == 0 {
		return started, nil
	}
	adios, err := startWorker(ctx, "the ADIOS2 job", slices.Concat(ps.ADIOS2, adiosArgs(c, ps.Ranks)), progress)
	if err != nil {
		return started, err
	}
	return append(started, adios), adios.reply(&struct{}{})
}

func adiosArgs(c Config, ranks int) []string {
	restart, size, shape := 0, 8, fieldShape(c, ranks)
	if c.wants(stepRestart) {
		restart = 1
	}
	cuts := layout.Grid(shape, ranks)
	if c.Workload == rawWorkload { // The driver takes three axes, so the inner ones become one.
		whole := rawShape(c, ranks)
		size, shape, cuts = rawSizes[c.Field.Type], []int{whole[0], 1, layout.Box{Size: whole[1:]}.Len()}, []int{ranks, 1, 1}
	}
	args := []string{c.Dir, c.Field.Path}
	for _, n := range slices.Concat([]int{size, c.Vars, c.Rounds, restart, int(c.Solver.Milliseconds())}, shape, cuts) {
		args = append(args, strconv.Itoa(n))
	}
	// Statistics cost a pass over the data, and a checkpoint needs none.
	each := fmt.Sprintf("StatsLevel=0,AggregationType=EveryoneWrites,NumAggregators=%d", ranks)
	args = append(args, "adios2-async="+each+",AsyncWrite=Naive")
	if c.Solver > 0 {
		return append(args, "adios2-async:guided="+each+",AsyncWrite=Guided")
	}
	args = append(args, "adios2:per-node=StatsLevel=0", "adios2:per-rank="+each, "adios2:direct="+each+",DirectIO=true")
	// Bzip2 is the one lossless operator for numbers in conda-forge's build. It is so slow that a
	// large state would take minutes.
	if c.Workload == rawWorkload && c.Size <= 32<<20 {
		args = append(args, "adios2:bzip2="+each+"/bzip2")
	}
	return args
}
