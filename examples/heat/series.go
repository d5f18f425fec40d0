package main

import (
	"fmt"
	"os"

	"github.com/ckpt-go/ckpt/mpi"
)

// openSeries opens the time series on rank 0. It must not truncate the file, since the restore
// decides how much of it stays.
func (s *solver) openSeries() (err error) {
	if *series != "" && s.world.Rank() == 0 {
		s.series, err = os.OpenFile(*series, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	}
	return err
}

// record adds a step to the time series, after a header if it is the first. It is collective.
func (s *solver) record(step int) error {
	if *series == "" {
		return nil
	}
	peak := []float64{0}
	for at := range s.cells() {
		peak[0] = max(peak[0], s.u[at])
	}
	if err := mpi.Allreduce(s.world, peak, mpi.Max); err != nil || s.series == nil {
		return err
	}
	header := ""
	if step == 1 {
		header = "step,time,peak\n"
	}
	_, err := fmt.Fprintf(s.series, "%s%d,%g,%g\n", header, step, s.time, peak[0])
	return err
}
