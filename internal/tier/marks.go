package tier

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A mark is a record that is named after a checkpoint, with one of these suffixes. Its name says
// all that matters, so a crash cannot leave half of one.
const (
	loadsSuffix     = "loads"
	suspectSuffix   = "suspect"
	pinSuffix       = "pin"
	milestoneSuffix = "milestone"
	rollbackSuffix  = "rollback-to-"
	branchSuffix    = "branch-from-"
)

func markName(sequence int, suffix string) string { return Name(sequence) + "." + suffix }

// LoadsRecord names the crash guard's count for a checkpoint. It has one byte for each
// time that a program loaded the checkpoint and then crashed.
func LoadsRecord(sequence int) string { return markName(sequence, loadsSuffix) }

// SuspectRecord names the record with which the crash guard sets a checkpoint aside.
func SuspectRecord(sequence int) string { return markName(sequence, suspectSuffix) }

// PinRecord names the record that keeps a checkpoint from being pruned. It holds a label.
func PinRecord(sequence int) string { return markName(sequence, pinSuffix) }

// MilestoneRecord names the record that makes a checkpoint a milestone, which is not pruned either.
func MilestoneRecord(sequence int) string { return markName(sequence, milestoneSuffix) }

// RecordsOf names all the records that belong to one checkpoint.
func RecordsOf(sequence int) []string {
	return []string{LoadsRecord(sequence), SuspectRecord(sequence), PinRecord(sequence), MilestoneRecord(sequence)}
}

// Pin pins a checkpoint, unless it has a pin, whose label then stays.
func Pin(r Records, sequence int, label string) error {
	if r.Has(PinRecord(sequence)) {
		return nil
	}
	return r.Put(PinRecord(sequence), []byte(label))
}

// A Rollback says that the run has gone back to the checkpoint numbered To, and has abandoned
// those after it, up to the one numbered Through.
type Rollback struct {
	To, Through int
	// Tentative makes it count only once the store has a checkpoint after Through. A job records its
	// rollback in that way before it saves, so that the save's commit decides both at once.
	Tentative bool
}

func (b Rollback) record() string {
	suffix := rollbackSuffix
	if b.Tentative {
		suffix = branchSuffix
	}
	return markName(b.Through, fmt.Sprintf("%s%08d", suffix, b.To))
}

// Marks are what a store's records say of its checkpoints, by sequence number.
type Marks struct {
	Suspect, Pinned, Milestone map[int]bool

	// lineage has the rollbacks on the way to the newest checkpoint, newest first. Any other
	// rollback lies on a branch that was itself abandoned.
	lineage   []Rollback
	rollbacks []Rollback
	newest    int
}

// ReadMarks returns the marks of a store, given the sequence number of its newest checkpoint.
func ReadMarks(r Records, newest int) (*Marks, error) {
	m := &Marks{Suspect: map[int]bool{}, Pinned: map[int]bool{}, Milestone: map[int]bool{}, newest: newest}
	names, err := r.Names()
	for _, name := range names {
		m.add(name)
	}
	// A job's rollback comes after the command's that has the same end.
	slices.SortFunc(m.rollbacks, func(a, b Rollback) int { return cmp.Or(b.Through-a.Through, cmp.Compare(a.record(), b.record())) })
	for _, b := range m.rollbacks {
		if n := len(m.lineage); !m.pending(b) && (n == 0 || b.Through < m.lineage[n-1].To) {
			m.lineage = append(m.lineage, b)
		}
	}
	return m, err
}

func (m *Marks) add(name string) {
	checkpoint, suffix, marked := strings.Cut(name, ".")
	if !marked {
		return
	}
	sequence, err := strconv.Atoi(strings.TrimPrefix(checkpoint, "ckpt-"))
	if err != nil || checkpoint != Name(sequence) {
		return
	}
	switch suffix {
	case suspectSuffix:
		m.Suspect[sequence] = true
	case pinSuffix:
		m.Pinned[sequence] = true
	case milestoneSuffix:
		m.Milestone[sequence] = true
	default:
		to, _ := strconv.Atoi(suffix[strings.LastIndexByte(suffix, '-')+1:]) // The comparison below catches a failure.
		if b := (Rollback{to, sequence, strings.HasPrefix(suffix, branchSuffix)}); b.record() == name {
			m.rollbacks = append(m.rollbacks, b)
		}
	}
}

func (m *Marks) pending(b Rollback) bool { return b.Tentative && m.newest <= b.Through }

// Abandoned reports whether the run has gone back to before a checkpoint.
func (m *Marks) Abandoned(sequence int) bool {
	return slices.ContainsFunc(m.lineage, func(b Rollback) bool { return b.To < sequence && sequence <= b.Through })
}

// Last returns the highest sequence number that a checkpoint or a rollback has. A new checkpoint
// must have a higher one, or it might count as abandoned.
func (m *Marks) Last() int {
	if len(m.rollbacks) == 0 {
		return m.newest
	}
	return max(m.newest, m.rollbacks[0].Through)
}

// DropPending deletes the tentative rollbacks whose save was never committed. Only the store's
// writer may call it, and must do so before it saves from any other checkpoint.
func (m *Marks) DropPending(r Records) (err error) {
	for _, b := range m.rollbacks {
		if m.pending(b) {
			err = errors.Join(err, r.Delete(b.record()))
		}
	}
	return err
}

// GoBack pins a checkpoint, and abandons all that are newer. Only the store's writer may call it.
func (m *Marks) GoBack(r Records, to int, tentative bool) error {
	if err := Pin(r, to, "the run went back to it"); err != nil {
		return err
	}
	return m.put(r, Rollback{to, m.Last(), tentative})
}

// Confirm makes the newest rollback final, if it is tentative. Only the store's writer may call it.
func (m *Marks) Confirm(r Records) error {
	if len(m.lineage) == 0 || !m.lineage[0].Tentative {
		return nil
	}
	return m.put(r, Rollback{To: m.lineage[0].To, Through: m.lineage[0].Through})
}

// put records a rollback, and then deletes those that it replaces, the one that counts last.
// So a failure leaves either the old choice or the new.
func (m *Marks) put(r Records, next Rollback) error {
	if err := r.Put(next.record(), nil); err != nil {
		return err
	}
	for _, b := range slices.Backward(m.rollbacks) {
		if b.Through == next.Through && b != next && (b.Tentative || !next.Tentative) {
			if err := r.Delete(b.record()); err != nil {
				return err
			}
		}
	}
	return nil
}
