//go:build !linux

package ring

import (
	"errors"

	"github.com/ckpt-go/ckpt/internal/team"
)

// Only Linux has rings. Other systems only read checkpoints.
var sharedMakers = []Maker{func(team.Team) (Ring, error) { return nil, errors.ErrUnsupported }}

func attachShared(team.Team, string) (Ring, error) { return nil, errors.ErrUnsupported }
