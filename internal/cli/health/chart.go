package health

import (
	"fmt"
	"math"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/ckpt-go/ckpt/internal/format"
)

// The drawing area, within a view of 560 by 220.
const (
	chartLeft, chartRight = 84, 536
	chartTop, chartBottom = 14, 182
	stepTicks             = 6
	gridLines             = 4
)

// A chart is one figure of every record, in the order of the history. Time as
// the axis would spend the width on the waits between jobs.
type chart struct {
	Title    string
	Lines    []line
	Failures []mark
	Levels   []mark // of the vertical axis
	Steps    []mark
	Radius   float64
}

type line struct {
	series
	Marks []mark
}

// A series is the records of one operation on one tier.
type series struct {
	Name  string
	Color int
}

type mark struct {
	X, Y float64
	Text string
	Slow bool
}

type figure struct {
	title  string
	of     measure
	format func(float64) string
	binary bool // its units go up by 1024
}

var figures = []figure{
	{"Time until durable, or restored", duration, seconds, false},
	{"Stall: time that the job waited", stall, seconds, false},
	{"Speed of the disk traffic", speed, func(x float64) string { return size(x) + "/s" }, true},
	{"Size of the state", func(r format.Event) float64 { return float64(r.Bytes) }, size, true},
	{"Bytes written or read", moved, size, true},
	{"Compression ratio", func(r format.Event) float64 { return r.Ratio }, func(x float64) string { return fmt.Sprintf("%.3g×", x) }, false},
}

func speed(r format.Event) float64 {
	if r.Duration <= 0 {
		return 0
	}
	return moved(r) / duration(r)
}

func size(bytes float64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

func seconds(s float64) string {
	switch {
	case s > 0 && s < 0.9995:
		return fmt.Sprintf("%.3g ms", s*1000)
	case s < 100:
		return fmt.Sprintf("%.3g s", s)
	}
	return fmt.Sprintf("%.0f s", s)
}

func seriesName(r format.Event) string {
	if r.Tier == "" || r.Tier == format.MainTier || r.Op == format.OpArchive {
		return r.Op
	}
	return r.Op + " (" + r.Tier + ")"
}

func seriesOf(records []format.Event) (all []series) {
	const colors = 6 // in the page's style
	seen := map[string]bool{}
	for _, r := range records {
		if name := seriesName(r); r.Outcome == format.OK && !seen[name] {
			seen[name] = true
			all = append(all, series{name, len(all) % colors})
		}
	}
	return all
}

func (f figure) draw(records []format.Event, findings []Finding) chart {
	c := chart{Title: f.title, Radius: min(max(300/float64(len(records)), 1), 3)}
	flagged := map[int]Finding{}
	for _, finding := range findings {
		flagged[finding.index] = finding
	}
	for _, s := range seriesOf(records) {
		c.Lines = append(c.Lines, line{series: s})
	}
	level := f.gridStep(records)
	x := func(i int) float64 {
		return math.Round(10*(chartLeft+(chartRight-chartLeft)*(float64(i)+0.5)/float64(len(records)))) / 10
	}
	y := func(v float64) float64 {
		return math.Round(10*(chartBottom-(chartBottom-chartTop)*max(v, 0)/(level*gridLines))) / 10
	}
	for i, r := range records {
		name := seriesName(r)
		text := fmt.Sprintf("%s of step %d at %s: ", name, r.Step, stamp(r.Time))
		if r.Outcome != format.OK {
			c.Failures = append(c.Failures, mark{X: x(i), Text: text + "failed"})
			continue
		}
		l := &c.Lines[slices.IndexFunc(c.Lines, func(l line) bool { return l.Name == name })]
		l.Marks = append(l.Marks, mark{x(i), y(f.of(r)), text + f.format(f.of(r)), flagged[i].Kind == Slowdown})
	}
	for i := range gridLines + 1 {
		c.Levels = append(c.Levels, mark{Y: y(level * float64(i)), Text: f.format(level * float64(i))})
	}
	for i := 0; i < len(records); i += (len(records) + stepTicks - 1) / stepTicks {
		c.Steps = append(c.Steps, mark{X: x(i), Text: fmt.Sprint(records[i].Step)})
	}
	return c
}

// gridStep returns a round distance between grid lines that lets every value fit.
func (f figure) gridStep(records []format.Event) float64 {
	least := 0.0
	for _, r := range records {
		if r.Outcome == format.OK {
			least = max(least, f.of(r)/gridLines)
		}
	}
	if least == 0 {
		return 1
	}
	unit := 1.0
	for f.binary && least >= 1024*unit {
		unit *= 1024
	}
	unit *= math.Pow(10, math.Floor(math.Log10(least/unit)))
	for _, factor := range []float64{1, 1.5, 2, 3, 4, 5, 8} {
		if factor*unit >= least {
			return factor * unit
		}
	}
	return 10 * unit
}
