package team

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"syscall"

	"github.com/ckpt-go/ckpt/internal/errs"
)

// sentinels are the errors that keep their identity between ranks.
var sentinels = []error{
	errs.ErrNoCheckpoint, errs.ErrCorrupt, errs.ErrMismatch, errs.ErrVersion,
	errs.ErrLocked, errs.ErrExists, errs.ErrSkip, errs.ErrProgram,
	errors.ErrUnsupported, io.ErrShortWrite, fs.ErrClosed,
}

// An Error is one rank's error, as every rank of a team holds it.
type Error struct {
	Rank  int
	Text  []byte // not a string, which JSON would alter if it were not UTF-8
	Kinds []int  // indexes of the sentinels that it matches
	Errno syscall.Errno

	local error // the original, on ranks that had the same error themselves
}

func (e *Error) Error() string { return fmt.Sprintf("rank %d: %s", e.Rank, e.Text) }

// Unwrap returns what the error matches.
func (e *Error) Unwrap() []error {
	var causes []error
	for _, i := range e.Kinds {
		causes = append(causes, sentinels[i])
	}
	if e.Errno != 0 {
		causes = append(causes, e.Errno)
	}
	if e.local != nil {
		causes = append(causes, e.local)
	}
	return causes
}

// Blame attributes err to a rank, in a form that JSON can carry to the others.
// An error that names its rank already keeps it. Blame of nil is nil.
func Blame(rank int, err error) *Error {
	if err == nil {
		return nil
	}
	if e, ok := err.(*Error); ok { //nolint:errorlint // A wrapped one has more text, so it is a new error.
		return e
	}
	e := &Error{Rank: rank, Text: []byte(err.Error()), local: err}
	for i, sentinel := range sentinels {
		if errors.Is(err, sentinel) {
			e.Kinds = append(e.Kinds, i)
		}
	}
	e.Errno, _ = errors.AsType[syscall.Errno](err)
	return e
}

// urgency orders errors, the gravest lowest. Damage and skips make a restore fall back,
// which must not hide a graver error on another rank.
func urgency(err error) int64 {
	switch {
	case errors.Is(err, errs.ErrSkip):
		return 2
	case errs.IsDamage(err):
		return 1
	}
	return 0
}

// Agree returns nil if every rank passes nil, and otherwise one rank's error on
// all ranks. It is collective.
func Agree(t Team, err error) error {
	_, err = AgreeOn(t, err)
	return err
}

// AgreeAs is Agree for a team that is a part of the job. An error names the caller by
// rank, its number in the whole job. It is collective.
func AgreeAs(t Team, rank int, err error) error {
	if err != nil {
		err = Blame(rank, err)
	}
	return Agree(t, err)
}

// AgreeOn is Agree that also reports, in the same reduction, whether all ranks
// pass the same values. It is collective, with the same number of values.
func AgreeOn(t Team, err error, values ...int64) (same bool, _ error) {
	const none = math.MaxInt64
	least := []int64{none}
	if err != nil {
		least[0] = urgency(err)<<32 | int64(t.Rank())
	}
	for _, v := range values {
		least = append(least, v, ^v)
	}
	if failure := t.Allreduce(least, Min); failure != nil {
		return false, failure
	}
	if least[0] != none {
		_, err = Announce(t, int(int32(least[0])), struct{}{}, err)
		return false, err
	}
	for i := 1; i < len(least); i += 2 {
		if least[i] != ^least[i+1] {
			return false, nil
		}
	}
	return true, nil
}

// Announce returns root's value and error on every rank. The value travels as
// JSON. It is collective.
func Announce[T any](t Team, root int, value T, err error) (T, error) {
	news := struct {
		Value T
		Err   *Error `json:",omitempty"`
	}{}
	var data []byte
	if t.Rank() == root {
		news.Value, news.Err = value, Blame(root, err)
		var failure error
		data, failure = json.Marshal(news)
		if failure != nil {
			news.Value, news.Err = *new(T), Blame(root, failure)
			data, _ = json.Marshal(news) // an Error always encodes
		}
	}
	data, failure := t.Bcast(data, root)
	if failure == nil && t.Rank() != root {
		failure = json.Unmarshal(data, &news)
	}
	if failure != nil {
		return news.Value, failure
	}
	if news.Err == nil {
		return news.Value, nil
	}
	if t.Rank() != root && err != nil && err.Error() == string(news.Err.Text) {
		news.Err.local = err
	}
	return news.Value, news.Err
}

// Decide runs decide on rank 0 alone and returns its results on every rank. It
// is collective.
func Decide[T any](t Team, decide func() (T, error)) (T, error) {
	var value T
	var err error
	if t.Rank() == 0 {
		value, err = decide()
	}
	return Announce(t, 0, value, err)
}

// Collect returns the items of all ranks, in rank order, on rank 0. They travel as JSON.
// It is collective, but rank 0 alone learns of items that fail to travel.
func Collect[T any](t Team, items ...T) (all []T, _ error) {
	var message []byte
	if len(items) > 0 {
		message = []byte("?") // If the items do not encode, rank 0 must not go on without them.
		if encoded, err := json.Marshal(items); err == nil {
			message = encoded
		}
	}
	messages, err := Gather(t, message)
	for _, message := range messages {
		var some []T
		if message != nil {
			err = cmp.Or(err, json.Unmarshal(message, &some))
		}
		all = append(all, some...)
	}
	return all, err
}

// OnFirst runs work on rank 0 alone, and returns its error on every rank. It is collective.
func OnFirst(t Team, work func() error) error {
	_, err := Decide(t, func() (struct{}, error) { return struct{}{}, work() })
	return err
}

// All reports whether every rank passes true. It is collective.
func All(t Team, yes bool) (bool, error) {
	least := []int64{0}
	if yes {
		least[0] = 1
	}
	err := t.Allreduce(least, Min)
	return err == nil && least[0] == 1, err
}

// Count returns the number of ranks that pass true. It is collective.
func Count(t Team, yes bool) (int, error) {
	count := []int64{0}
	if yes {
		count[0] = 1
	}
	err := t.Allreduce(count, Sum)
	return int(count[0]), err
}
