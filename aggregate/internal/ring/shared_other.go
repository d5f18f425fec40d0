//go:build !linux

package ring

import (
	"errors"

	"github.com/ckpt-go/ckpt/internal/team"
)

// Only on Linux can processes share a ring.
var sharedMakers []Maker

func attachShared(team.Team, Handle) (Ring, error) { return nil, errors.ErrUnsupported }
