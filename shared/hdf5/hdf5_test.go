package hdf5

import (
	"testing"

	"github.com/ckpt-go/ckpt/internal/testing/stagetest"
)

func TestLayoutConforms(t *testing.T) {
	stagetest.Conform(t, stagetest.Config{Layout: oneFile{}})
}
