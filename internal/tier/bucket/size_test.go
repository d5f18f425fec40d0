package bucket_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/s3test"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/tier/bucket"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

func TestBucketWithMoreKeysThanOneListingHas(t *testing.T) {
	s, spec := newSite(t, 1), simjob.Spec{Options: setup.Options{Keep: 1}}
	s.saveSteps(spec, 1)
	for i := range 1010 {
		s3test.Put(t, fmt.Sprint(s.url, "/a-note-", i), nil) // These fill the first page of the store's listing.
		s3test.Put(t, s.object(1, format.NodeFile(2+i, 1)), nil)
	}
	s.wantStep(spec, 1)
	s.saveSteps(spec, 2)
	s.wantStep(spec, 2)
	s.wantNoGarbage()
	if names, err := s.store().Names(); err != nil || len(names) < 1011 || !slices.Contains(names, tier.Name(2)) {
		t.Errorf("the store has %d names: %v", len(names), err)
	}
}

// The state is noise, so a compressed stream is as long as one can be.
func TestLargeNodeStreamsToABucketInFewPartsAndBoundedMemory(t *testing.T) {
	const bytes, limit = 32 << 20, 5 // The parts would otherwise be 7.
	bucket.LimitParts(t, limit)
	for _, compress := range []string{setup.CompressNone, setup.CompressZstd} {
		t.Run(compress, func(t *testing.T) {
			s := newSite(t, 1)
			var mu sync.Mutex
			parts, buffers := 0, map[*byte]int{}
			s.intercept(func(c call, run func() error) error {
				if c.method == "UploadPart" {
					mu.Lock()
					parts, buffers[unsafe.SliceData(c.data)] = parts+1, cap(c.data)
					mu.Unlock()
				}
				return run()
			})
			spec := simjob.Spec{Hosts: simteam.Nodes(2), Cells: bytes / 16, Options: setup.Options{Compress: compress, Buffer: 1 << 20}}
			spec.Hook = func(_ int, op *faultfs.Op, run func() error) error {
				if op.Kind == faultfs.Write && !vfs.IsURL(op.Path) {
					t.Errorf("it writes to %s", op.Path)
				}
				return run()
			}
			j := s.open(spec)
			s.Must(errors.Join(j.SaveAsync(1), j.Close()))
			if parts != limit || len(buffers) != 2 {
				t.Errorf("it has sent %d parts from the buffers %v", parts, buffers)
			}
			s.wantStep(simjob.Spec{Cells: spec.Cells}, 1)
		})
	}
}
