package tier

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"time"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
)

// PolicyRecord holds the [Policy] that a store remembers.
const PolicyRecord = "ckpt.policy"

// These are values of [Policy.Keep].
const (
	DefaultKeep = 2
	KeepAll     = -1
)

// A Policy says which checkpoints a store's home keeps.
type Policy struct {
	// Keep is the number of newest good checkpoints, or KeepAll.
	Keep       int        `json:"keep"`
	Milestones Milestones `json:"milestones"`
}

// Milestones divide a run into spans of so many steps or, if that is zero, of a period. The first
// checkpoint of each span is kept for good. If neither is positive, there are none.
type Milestones struct {
	Steps  int           `json:"steps,omitempty"`
	Period time.Duration `json:"period_ns,omitempty"`
}

// On reports whether there are milestones.
func (m Milestones) On() bool { return m.Steps > 0 || m.Period > 0 }

// Span returns the number of the span that holds a checkpoint. Spans begin at the multiples of
// their length, which for a period are counted from 1970 in UTC.
func (m Milestones) Span(step int, saved time.Time) int64 {
	at, length := int64(step), int64(m.Steps)
	if m.Steps == 0 {
		at, length = saved.UnixNano(), int64(m.Period)
	}
	switch {
	case length <= 0:
		return 0
	case at < 0:
		return (at+1)/length - 1
	}
	return at / length
}

// Tighter reports whether p keeps fewer checkpoints than q.
func (p Policy) Tighter(q Policy) bool {
	return p.Keep != KeepAll && (q.Keep == KeepAll || p.Keep < q.Keep)
}

// Follow returns p with what it leaves at zero taken from the store's policy. It then keeps no less than the default.
func (p Policy) Follow(store Policy) Policy {
	if p.Keep == 0 {
		p.Keep = store.Keep
		if p.Tighter(Policy{Keep: DefaultKeep}) {
			p.Keep = DefaultKeep
		}
	}
	if p.Milestones == (Milestones{}) {
		p.Milestones = store.Milestones
	}
	return p
}

// WritePolicy makes a store remember p. The record is a line of JSON, and a line with that one's checksum.
func WritePolicy(r Records, p Policy) error {
	line, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return r.Put(PolicyRecord, fmt.Appendf(line, "\n%x\n", format.Checksum(line)))
}

// ReadPolicy returns the policy that a store remembers. The error is fs.ErrNotExist if it has none, as
// the first release's stores do. With any error, the policy keeps all.
func ReadPolicy(r Records) (p Policy, _ error) {
	unknown := Policy{Keep: KeepAll}
	data, err := r.Get(PolicyRecord)
	if err == nil && len(data) == 0 { // A crash has interrupted its creation.
		err = fs.ErrNotExist
	}
	if err != nil {
		return unknown, err
	}
	line, rest, _ := bytes.Cut(data, []byte("\n"))
	if !bytes.HasPrefix(rest, fmt.Appendf(nil, "%x\n", format.Checksum(line))) || json.Unmarshal(line, &p) != nil {
		return unknown, errs.Corrupt("%s does not match its checksum", PolicyRecord)
	}
	return p, nil
}
