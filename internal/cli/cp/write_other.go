//go:build !linux

package cp

import (
	"errors"

	"github.com/ckpt-go/ckpt/internal/format"
)

// Write always fails, because the engine runs only on Linux.
func (*Plan) Write(string, *format.Parent, func(bytes int64)) (*format.Manifest, error) {
	return nil, errors.New("checkpoints can be written only on Linux")
}
