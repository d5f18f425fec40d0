package inspect

import (
	"math"
	"slices"
)

// Timeline returns the checkpoints that led up to the newest, by rising step. It leaves out the
// abandoned ones, and those whose step the run has reached again. It keeps any whose manifest cannot
// be read, for the caller to report.
func (t *Target) Timeline() (line []Checkpoint, _ error) {
	all, err := t.Committed(nil)
	if err != nil {
		return nil, err
	}
	newest, next := t.Newest(all), math.MaxInt
	for _, c := range slices.Backward(all) {
		if t.marks.Abandoned(c.Sequence) && c.Entry != newest.Entry {
			continue
		}
		switch m, err := c.Manifest(); {
		case err != nil:
			line = append(line, c)
		case m.Step < next || line == nil:
			line, next = append(line, c), m.Step
		}
	}
	slices.Reverse(line)
	return line, nil
}
