// Package health judges a store's history, and draws it as a page.
package health

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/ckpt-go/ckpt/internal/control"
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
	Kind   string         `json:"kind"`
	Detail string         `json:"detail"`
	Record control.Record `json:"record"`
	index  int
}

// Findings returns the failures and slowdowns in a history, in order.
func Findings(records []control.Record) []Finding {
	type class struct {
		op, tier string
		ranks    int
	}
	findings := []Finding{}
	earlier := map[class][]control.Record{}
	for i, r := range records {
		if r.Outcome != control.OK {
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
type measure func(control.Record) float64

func duration(r control.Record) float64 { return r.Duration.Seconds() }
func stall(r control.Record) float64    { return r.Stall.Seconds() }

// moved is the bytes that went to or came from the disk.
func moved(r control.Record) float64 {
	if r.Op == control.OpRestore {
		return float64(cmp.Or(r.Stored, r.Bytes))
	}
	return float64(r.Written)
}

func slowdown(verb string, taken measure, r control.Record, peers []control.Record) string {
	if len(peers) < fewestPeers {
		return ""
	}
	perByte := func(r control.Record) float64 { return taken(r) / max(moved(r), 1) }
	usual := median(peers, taken)
	if taken(r) < max(slowFactor*usual, usual+noise.Seconds()) || perByte(r) < slowFactor*median(peers, perByte) {
		return ""
	}
	return fmt.Sprintf("%s %s, where %s is usual", verb, seconds(taken(r)), seconds(usual))
}

// Cost returns how long a save holds up the job: the median over the latest good
// saves, and their number.
func Cost(records []control.Record) (cost time.Duration, saves int) {
	recent := latest(good(records, control.OpSave), costSamples)
	return time.Duration(median(recent, func(r control.Record) float64 { return float64(r.Stall) })), len(recent)
}

func good(records []control.Record, op string) []control.Record {
	return slices.DeleteFunc(slices.Clone(records), func(r control.Record) bool { return r.Op != op || r.Outcome != control.OK })
}

func latest(records []control.Record, n int) []control.Record {
	return records[max(len(records)-n, 0):]
}

func median(records []control.Record, of measure) float64 {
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
