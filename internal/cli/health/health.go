// Package health judges a store's history, and draws it as a page.
package health

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/ckpt-go/ckpt/internal/format"
)

// An operation is slow if it takes slowFactor times the median of those like it,
// both outright and per byte, and noise more.
const (
	slowFactor  = 2
	noise       = 50 * time.Millisecond
	fewestPeers = 3
	mostPeers   = 50
	costSamples = 20
)

// The kinds of findings.
const (
	Failure  = "failure"
	Slowdown = "slowdown"
)

// A Finding is a record that deserves a look.
type Finding struct {
	Kind   string       `json:"kind"`
	Detail string       `json:"detail"`
	Record format.Event `json:"record"`
	index  int
}

// Findings returns the failures and slowdowns in a history, in order.
func Findings(records []format.Event) []Finding {
	type class struct {
		op, tier string
		ranks    int
	}
	findings := []Finding{}
	earlier := map[class][]format.Event{}
	for i, r := range records {
		if r.Outcome != format.OK {
			findings = append(findings, Finding{Failure, cmp.Or(r.Error, r.Outcome), r, i})
			continue
		}
		c := class{r.Op, r.Tier, r.Ranks}
		peers := latest(earlier[c], mostPeers)
		if detail := cmp.Or(slowdown("took", duration, r, peers), slowdown("stalled the job for", stall, r, peers)); detail != "" {
			findings = append(findings, Finding{Slowdown, detail, r, i})
		}
		earlier[c] = append(peers, r)
	}
	return findings
}

// A measure is a figure of a record, in seconds or bytes.
type measure func(format.Event) float64

func duration(r format.Event) float64 { return r.Duration.Seconds() }
func stall(r format.Event) float64    { return r.Stall.Seconds() }

// moved is the bytes that went to or came from the disk.
func moved(r format.Event) float64 {
	if r.Op == format.OpRestore {
		return float64(cmp.Or(r.Stored, r.Bytes))
	}
	return float64(r.Written)
}

func slowdown(verb string, taken measure, r format.Event, peers []format.Event) string {
	if len(peers) < fewestPeers {
		return ""
	}
	perByte := func(r format.Event) float64 { return taken(r) / max(moved(r), 1) }
	usual := median(peers, taken)
	if taken(r) < max(slowFactor*usual, usual+noise.Seconds()) || perByte(r) < slowFactor*median(peers, perByte) {
		return ""
	}
	return fmt.Sprintf("%s %s, where %s is usual", verb, seconds(taken(r)), seconds(usual))
}

// Cost returns how long a save holds up the job: the median over the latest good
// saves, and their number.
func Cost(records []format.Event) (cost time.Duration, saves int) {
	recent := latest(good(records, format.OpSave), costSamples)
	return time.Duration(median(recent, func(r format.Event) float64 { return float64(r.Stall) })), len(recent)
}

func good(records []format.Event, op string) []format.Event {
	return slices.DeleteFunc(slices.Clone(records), func(r format.Event) bool { return r.Op != op || r.Outcome != format.OK })
}

func latest(records []format.Event, n int) []format.Event {
	return records[max(len(records)-n, 0):]
}

func median(records []format.Event, of measure) float64 {
	if len(records) == 0 {
		return 0
	}
	values := make([]float64, len(records))
	for i, r := range records {
		values[i] = of(r)
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
