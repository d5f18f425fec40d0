package engine

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/tier"
)

// settlePolicy decides what the home keeps, from what the launch names and what the store remembers.
// If the store cannot take a record, the job goes on and keeps more. It is collective.
func (e *Engine) settlePolicy() (err error) {
	e.policy = tier.Policy{Keep: tier.KeepAll}
	if !e.config.Guest {
		e.policy, err = team.Decide(e.team, e.choosePolicy)
	}
	e.home.Keep = e.policy.Keep
	return err
}

// choosePolicy runs on rank 0.
func (e *Engine) choosePolicy() (tier.Policy, error) {
	named := e.config.Policy
	stored, err := tier.ReadPolicy(e.config.Home)
	switch {
	case errors.Is(err, errs.ErrCorrupt):
		if named.Keep == 0 || named.Milestones == (tier.Milestones{}) && e.mayHaveMilestones() {
			e.log.Warn("ckpt: the store's policy is damaged, so this job keeps all checkpoints; set CKPT_KEEP and CKPT_MILESTONE", "err", err)
			return tier.Policy{Keep: tier.KeepAll, Milestones: named.Milestones}, nil
		}
	case errors.Is(err, fs.ErrNotExist) && named.Keep == 0:
		if err := e.pinOlder(); err != nil {
			e.log.Warn("ckpt: cannot pin the older checkpoints, so this job keeps all", "err", err)
			return named.Follow(stored), nil
		}
		stored.Keep = tier.DefaultKeep
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		// The fault may pass. A job that went on would pass milestones without marking them.
		return stored, fmt.Errorf("cannot read the store's policy: %w", err)
	}
	policy, remembered := named.Follow(stored), err == nil
	if policy.Tighter(stored) {
		if steps := e.stepsLost(policy, stored); len(steps) > 0 || remembered {
			e.log.Warn("ckpt: CKPT_KEEP is tighter than the store's policy, and the next save removes more",
				"keep", policy.Keep, "checkpoints", len(steps), "steps", abridge(steps))
			if policy.Milestones != stored.Milestones && policy.Milestones.On() {
				e.recordPolicy(tier.Policy{Keep: stored.Keep, Milestones: policy.Milestones})
			}
			e.unrecorded = true // A launch that is stopped before its first save then removes nothing.
			return policy, nil
		}
	}
	if !remembered || policy != stored {
		e.recordPolicy(policy)
	}
	return policy, nil
}

func (e *Engine) mayHaveMilestones() bool {
	marks, err := e.config.Home.Marks()
	return err != nil || len(marks.Milestone) > 0
}

func (e *Engine) recordPolicy(p tier.Policy) {
	err := tier.WritePolicy(e.config.Home, p)
	if err != nil {
		e.log.Warn("ckpt: cannot record the store's policy", "err", err)
	}
	e.unrecorded = err != nil
}

// abridge returns the first and the last few of a list, as text for the log.
func abridge(steps []int) any {
	const few = 10
	if len(steps) <= 2*few {
		return steps
	}
	return []any{steps[:few], "...", steps[len(steps)-few:]}
}

// judgeHome returns the home's checkpoints, newest first, and what keeps each of them.
func (e *Engine) judgeHome(keep int) ([]int, []tier.Reason, error) {
	sequences, marks, err := e.listHome()
	if err != nil {
		return nil, nil, err
	}
	return sequences, marks.Judge(sequences, keep, e.home.Inspect), nil
}

// pinOlder pins the good checkpoints that the default would not have kept, in a store that
// remembers no policy. Someone has gone to the trouble of keeping them.
func (e *Engine) pinOlder() error {
	sequences, reasons, err := e.judgeHome(tier.DefaultKeep)
	pinned := 0
	for i, sequence := range sequences {
		if reasons[i] != tier.Expired && reasons[i] != tier.Unknown { // The fault may pass, and the policy stay.
			continue
		}
		if err := tier.Pin(e.config.Home, sequence, "kept before the store had a policy"); err != nil {
			return err
		}
		pinned++
	}
	if pinned > 0 {
		e.log.Warn("ckpt: pinned the older checkpoints, since the store has no policy yet; ckpt pin --remove lets one go", "checkpoints", pinned)
	}
	return err
}

// stepsLost returns the steps of the good checkpoints that the next save removes under a policy,
// and would have kept under the one before.
func (e *Engine) stepsLost(policy, before tier.Policy) (steps []int) {
	afterSave := func(p tier.Policy) int { return max(p.Keep-1, tier.KeepAll) }
	sequences, now, err := e.judgeHome(afterSave(policy))
	_, earlier, earlierErr := e.judgeHome(afterSave(before))
	if err != nil || earlierErr != nil || len(now) != len(earlier) {
		return nil
	}
	for i, sequence := range slices.Backward(sequences) {
		if now[i] != tier.Expired || earlier[i] == tier.Expired {
			continue
		}
		if m, err := e.home.Manifest(sequence); err == nil {
			steps = append(steps, m.Step)
		}
	}
	return steps
}

// markMilestone marks a checkpoint that is about to be committed to the home, if it is a milestone.
// A mark that came after the commit could be lost in a crash. Only rank 0 calls it.
func (e *Engine) markMilestone(m *format.Manifest) (milestone bool, _ error) {
	if !e.policy.Milestones.On() {
		return false, nil
	}
	if first, err := e.opensSpan(m); !first && err == nil { // One milestone too many costs only space.
		return false, nil
	}
	return true, e.config.Home.Put(tier.MilestoneRecord(m.Sequence), nil)
}

// opensSpan reports whether the span of a checkpoint still lacks a good milestone.
func (e *Engine) opensSpan(m *format.Manifest) (bool, error) {
	spans := e.policy.Milestones
	span := spans.Span(m.Step, m.Time)
	if m.Step > 0 && m.Step < spans.Steps {
		return false, nil // That span's milestone is the initial state.
	}
	marks, err := tier.ReadMarks(e.config.Home, m.Sequence)
	if err != nil {
		return false, err
	}
	entries, err := e.home.List() // A commit that fails leaves its mark behind.
	i := slices.IndexFunc(entries, func(c tier.Entry) bool {
		return c.Sequence < m.Sequence && marks.Milestone[c.Sequence] && !marks.Abandoned(c.Sequence)
	})
	if err != nil || i < 0 {
		return true, err
	}
	last := entries[i].Sequence
	previous, err := e.home.Manifest(last)
	if err != nil {
		return false, err
	}
	c, err := e.home.Inspect(last)
	return c.Damaged || spans.Span(previous.Step, previous.Time) != span, err
}
