//go:build !linux

package brood

import (
	"errors"
	"fmt"
	"os"
)

// A Brood exists only on Linux, whose version of this file documents it.
type Brood struct{}

func Start(_, _ []string, _ *os.File) (*Brood, error) {
	return nil, fmt.Errorf("%w: running a job needs Linux", errors.ErrUnsupported)
}

func (*Brood) Done() <-chan struct{}            { return nil }
func (*Brood) End() (Exit, error)               { return Exit{}, errors.ErrUnsupported }
func (*Brood) Muster()                          {}
func (*Brood) Freeze()                          {}
func (*Brood) Thaw()                            {}
func (*Brood) Warn(_, _ string) (string, error) { return "", errors.ErrUnsupported }
