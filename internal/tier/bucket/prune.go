package bucket

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// requests is how many small requests are made at a time.
const requests = 16

// A Store is a store in a bucket, which is read as a directory is, and pruned in its own way.
type Store struct {
	directory.Store
	root place

	mu sync.Mutex
	// facts has what the manifests of committed checkpoints have said.
	facts map[int]facts
	// shared counts, for each retired checkpoint that is erased as far as it can be, the objects that are left.
	shared map[int]int
}

// Facts are what pruning needs to know of a manifest.
type facts struct {
	tier.Condition
	borrowed []format.File // from earlier checkpoints
}

// NewStore returns the store at a URL. It makes no request.
func NewStore(fsys vfs.FS, dial Dialer, url string) (*Store, error) {
	root, err := FS{dial}.locate(url)
	return &Store{Store: directory.Store{FS: fsys, Dir: url}, root: root, facts: map[int]facts{}, shared: map[int]int{}}, err
}

func (s *Store) entry(sequence int, state directory.State) place {
	return s.root.child(directory.Entry{Sequence: sequence, State: state}.Name())
}

// Has implements tier.Records with one request.
func (s *Store) Has(name string) bool {
	exists, _ := s.root.child(name).exists()
	return exists
}

// readManifest reads a manifest, and remembers its facts.
func (s *Store) readManifest(sequence int) (*format.Manifest, error) {
	m, _, err := directory.ReadManifest(s.FS, s.Path(sequence))
	if err != nil {
		s.forget(sequence)
		return nil, err
	}
	s.note(sequence, m)
	return m, nil
}

func (s *Store) note(sequence int, m *format.Manifest) {
	borrowed := slices.DeleteFunc(slices.Clone(m.Files), func(f format.File) bool { return f.Generation == sequence })
	s.mu.Lock()
	defer s.mu.Unlock()
	s.facts[sequence] = facts{tier.ConditionOf(m), borrowed}
}

func (s *Store) forget(sequence int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.facts, sequence)
}

func (s *Store) factsOf(sequence int) (facts, error) {
	for {
		s.mu.Lock()
		f, known := s.facts[sequence]
		s.mu.Unlock()
		if known {
			return f, nil
		}
		if _, err := s.readManifest(sequence); err != nil {
			return f, err
		}
	}
}

func (s *Store) retire(sequence int) error {
	marker := s.entry(sequence, directory.Pruned)
	_, err := marker.Put(marker.key, nil, PutOptions{})
	s.forget(sequence)
	return failure("retire", s.Path(sequence), err)
}

// Prune retires a committed checkpoint, unless it has been pinned since it was judged. It keeps to
// the same order as in a directory.
func (s *Store) Prune(sequence int) (retired bool, _ error) {
	if err := s.retire(sequence); err != nil {
		return false, err
	}
	pinned, err := s.root.child(tier.PinRecord(sequence)).exists()
	if err == nil && !pinned {
		return true, nil
	}
	return false, errors.Join(err, s.root.Delete(s.entry(sequence, directory.Pruned).key))
}

// A census is the state of all checkpoints at one time.
type census struct {
	names   []string          // as they are in the bucket
	entries []directory.Entry // as a directory would have them, oldest first
	// spared has the retired checkpoints that may be about to come back, because of a pin. One
	// that has lost its manifest never can.
	spared map[int]bool
}

func (s *Store) census() (c census, err error) {
	if c.names, err = s.root.names(""); err != nil {
		return c, failure("list", s.Dir, err)
	}
	shown, err := s.root.view(c.names)
	c.spared = map[int]bool{}
	for i := 0; i < len(shown) && err == nil; i++ {
		e, ok := directory.ParseName(shown[i])
		if !ok {
			continue
		}
		c.entries = append(c.entries, e)
		if e.State == directory.Pruned && c.has(tier.PinRecord(e.Sequence)) && !c.marked(e.Sequence, directory.Partial) {
			c.spared[e.Sequence], err = s.entry(e.Sequence, directory.Committed).child(directory.ManifestName).exists()
		}
	}
	slices.SortStableFunc(c.entries, func(a, b directory.Entry) int { return a.Sequence - b.Sequence })
	return c, failure("list", s.Dir, err)
}

func (c census) has(name string) bool {
	_, found := slices.BinarySearch(c.names, name)
	return found
}

func (c census) marked(sequence int, state directory.State) bool {
	return c.has(directory.Entry{Sequence: sequence, State: state}.Name())
}

func (c census) hasObjects(sequence int) bool { return c.has(tier.Name(sequence) + "/") }

// Erase is for a caller without the lease. It deletes what is retired and not needed, but leaves
// to the writer the numbers that a flush or an archive may be about to use again.
func (s *Store) Erase([]int) error {
	err := s.eraseUnreserved()
	if errors.Is(err, errs.ErrCorrupt) { // The writer may have pruned a checkpoint since the census.
		err = s.eraseUnreserved()
	}
	return err
}

func (s *Store) eraseUnreserved() error {
	c, err := s.census()
	if err != nil {
		return err
	}
	c.entries = slices.DeleteFunc(c.entries, func(e directory.Entry) bool {
		reusable := c.marked(e.Sequence, directory.Local) || c.has(tier.MilestoneRecord(e.Sequence))
		return e.State == directory.Pruned && reusable && !c.spared[e.Sequence]
	})
	_, err = s.eraseRetired(c)
	return err
}

// eraseRetired also reports whether a marker is left that the next commit makes needless.
func (s *Store) eraseRetired(c census) (waiting bool, err error) {
	var retired []int
	newest, firstLender := 0, math.MaxInt
	for _, e := range c.entries {
		switch {
		case e.State == directory.Committed || e.State == directory.Local:
			newest = e.Sequence
		case e.State == directory.Pruned && !c.spared[e.Sequence]:
			retired = append(retired, e.Sequence)
			if c.hasObjects(e.Sequence) {
				firstLender = min(firstLender, e.Sequence)
			}
		}
	}
	lent := s.loansFrom(c, firstLender)
	for _, sequence := range retired {
		empty, eraseErr := s.erase(c, lent, sequence)
		// A job that was taken for dead may yet write under this number. Until there is a later
		// checkpoint, the marker hides that, and keeps the number from being used again.
		if eraseErr == nil && empty && sequence <= newest {
			eraseErr = s.root.Delete(s.entry(sequence, directory.Pruned).key)
		}
		waiting, err = waiting || sequence > newest, cmp.Or(err, failure("erase", s.Path(sequence), eraseErr))
	}
	return waiting, err
}

// erase deletes the objects of a retired checkpoint that nothing refers to, and reports whether that
// was all of them. An object that the library did not write stays.
func (s *Store) erase(c census, lent loans, sequence int) (empty bool, _ error) {
	if sequence < lent.unread && c.hasObjects(sequence) {
		return false, fmt.Errorf("a later checkpoint may need its objects: %w", lent.why)
	}
	needed := lent.names[sequence]
	s.mu.Lock()
	settled := len(needed) > 0 && s.shared[sequence] == len(needed)
	s.mu.Unlock()
	if settled {
		return false, nil
	}
	attempt := c.marked(sequence, directory.Partial)
	if attempt {
		if err := s.abortUploads(sequence); err != nil {
			return false, err
		}
	}
	folder := s.entry(sequence, directory.Committed)
	names, err := folder.names("")
	if err != nil {
		return false, err
	}
	own := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return needed[name] || !directory.OwnsCheckpointFile(name) })
	if err := each(own, func(name string) error { return folder.Delete(folder.child(name).key) }); err != nil {
		return false, err
	}
	if attempt {
		if err := s.root.Delete(s.entry(sequence, directory.Partial).key); err != nil {
			return false, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shared[sequence] = len(needed)
	maps.DeleteFunc(s.shared, func(_, left int) bool { return left == 0 })
	return len(own) == len(names), nil
}

// Loans are the objects of retired checkpoints that others need.
type loans struct {
	names map[int]map[string]bool // by the checkpoint that has written them
	// A manifest that cannot be read, or has gone since the census, may list objects of any earlier checkpoint.
	unread int
	why    error
}

// loansFrom returns the loans of the checkpoints from a number on. It asks every later one: a flush or
// an archive can add them out of order, so one that borrows nothing may lie between lender and borrower.
func (s *Store) loansFrom(c census, first int) loans {
	l := loans{names: map[int]map[string]bool{}}
	borrowers := slices.DeleteFunc(slices.Clone(c.entries), func(e directory.Entry) bool {
		return e.Sequence <= first || e.State != directory.Committed && (e.State != directory.Pruned || !c.spared[e.Sequence])
	})
	var mu sync.Mutex
	_ = each(borrowers, func(e directory.Entry) error {
		f, err := s.factsOf(e.Sequence)
		mu.Lock()
		defer mu.Unlock()
		if gone := e.State == directory.Pruned && errors.Is(err, fs.ErrNotExist); err != nil && !gone && e.Sequence > l.unread {
			l.unread, l.why = e.Sequence, err
		}
		for _, file := range f.borrowed {
			if l.names[file.Generation] == nil {
				l.names[file.Generation] = map[string]bool{}
			}
			l.names[file.Generation][file.Name] = true
		}
		return nil
	})
	return l
}

// A reservation is the contents of the marker of an attempt.
type reservation struct {
	Leaders int `json:"leaders"`
}

// abortUploads drops the parts that the leaders of an attempt have sent, which are billed although
// no listing of objects shows them.
func (s *Store) abortUploads(sequence int) error {
	folder, marker := s.entry(sequence, directory.Committed), s.entry(sequence, directory.Partial)
	if n, err := folder.AbortUploads(folder.prefix()); n > 0 || err != nil {
		return err
	}
	data, _, err := marker.Get(marker.key, maxSmallFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var r reservation
	_ = json.Unmarshal(data, &r) // Without it, there is nothing more to try.
	names := make([]string, min(max(r.Leaders, 0), 1<<20))
	for leader := range names {
		names[leader] = format.NodeFile(leader, sequence)
	}
	return each(names, func(name string) error {
		_, err := folder.AbortUploads(folder.child(name).key)
		return err
	})
}

// each makes a request for every item, several at a time, until one fails.
func each[T any](items []T, request func(T) error) error {
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(requests)
	for i := 0; i < len(items) && failed.Err() == nil; i++ {
		group.Go(func() error { return request(items[i]) })
	}
	return group.Wait()
}
