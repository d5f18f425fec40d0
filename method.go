package ckpt

import (
	"github.com/ckpt-go/ckpt/aggregate"
	"github.com/ckpt-go/ckpt/internal/onefile"
	"github.com/ckpt-go/ckpt/internal/registry"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/shared"
)

func (s *Store) layout() stage.Layout {
	tuning := onefile.Tuning{StripeSize: s.opts.StripeSize, StripeCount: s.opts.StripeCount, Hints: s.opts.Hints}
	switch s.opts.Layout {
	case LayoutShared:
		return shared.OneFile{Tuning: tuning, Independent: s.opts.Collective == Off}
	case LayoutHDF5:
		return registry.HDF5Layout(tuning)
	}
	return aggregate.NodeFiles{}
}
