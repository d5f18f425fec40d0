package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/memory"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/vars"
)

// A source is a stored checkpoint that a restore reads. It implements fetch.Reader.
//
// It first trusts the files, so that their data is read only once. If a read then fails,
// and the tier has redundancy, it has the tier verify and repair the files, and reads again.
type source struct {
	config   *Config
	level    *Level
	sequence int
	manifest *format.Manifest

	stored *tier.Checkpoint
	reader fetch.Reader
	// unavailable says why the tier could not open the checkpoint. Another tier may have a copy.
	unavailable error
}

// open reads the index. With verify, the tier first checks and repairs the files.
func (s *source) open(verify bool) (err error) {
	s.stored, err = s.level.Open(s.sequence, s.manifest, verify)
	if err != nil {
		s.unavailable = fmt.Errorf("cannot put a local checkpoint together: %w", err)
		// Another tier may have a copy, so what has been read must be undone. Package vars
		// allows a fallback only after ErrCorrupt, so it gets that whatever the cause.
		return errs.Corrupt("%s", s.unavailable.Error())
	}
	buffer, err := memory.Buffer(s.config.Team, s.config.Buffer)
	if err != nil {
		return err
	}
	s.reader, err = fetch.NewReader(s.config.Team, s.stored.Source, vars.SourceMemory(s.manifest, buffer))
	if s.mayRepair(err) {
		return s.open(true)
	}
	return err
}

func (s *source) mayRepair(err error) bool {
	return err != nil && s.stored.Repairable && !errors.Is(err, errs.ErrMismatch)
}

// retry calls read, and once more if it fails and the tier can repair the checkpoint.
func (s *source) retry(read func() error) error {
	if err := read(); !s.mayRepair(err) {
		return err
	}
	if err := s.open(true); err != nil {
		return err
	}
	return read()
}

func (s *source) Read(wants []fetch.Want, whole []bool) error {
	return s.retry(func() error { return s.reader.Read(wants, whole) })
}

func (s *source) Verify() error {
	return s.retry(func() error { return s.reader.Verify() })
}

// extrasAreWhole checks what only other readers need, such as HDF5's structure. It is local.
func (s *source) extrasAreWhole() bool {
	return !slices.ContainsFunc(s.manifest.Extras, func(e format.Extent) bool { return s.stored.CheckExtra(e) != nil })
}
