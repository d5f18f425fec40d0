package bucket_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/internal/testing/s3test"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

func rewriting(change func([]byte) []byte) func(testing.TB, string) {
	return func(t testing.TB, url string) { s3test.Put(t, url, change(s3test.Get(t, url))) }
}

var harms = map[string]func(t testing.TB, url string){
	"deleted":   s3test.Delete,
	"emptied":   rewriting(func([]byte) []byte { return nil }),
	"truncated": rewriting(func(data []byte) []byte { return data[:len(data)/2] }),
	"flipped":   rewriting(func(data []byte) []byte { data[100] ^= 4; return data }),
}

func TestDamageInABucketFallsBackAndIsNeverAFreshStart(t *testing.T) {
	for kind, name := range map[string]func(sequence int) string{
		"manifest": func(int) string { return directory.ManifestName },
		"data":     func(sequence int) string { return format.NodeFile(1, sequence) },
	} {
		for how, harm := range harms {
			t.Run(kind+" "+how, func(t *testing.T) {
				s := newSite(t, 1)
				s.saveSteps(simjob.Spec{}, 1, 2)
				s3test.Delete(t, s.url+"/history.jsonl") // which would tell of the saves too
				harm(t, s.object(2, name(2)))
				s.wantStep(simjob.Spec{}, 1)

				harm(t, s.object(1, name(1)))
				j := s.open(simjob.Spec{})
				if _, err := j.Restore(); !errors.Is(err, errs.ErrCorrupt) || !strings.Contains(err.Error(), s.object(2, name(2))) {
					t.Fatalf("got %v", err)
				}
				// Damaged checkpoints stay until there are enough good ones.
				s.Must(errors.Join(j.Save(3), j.Wait()))
				if got := s.listed(); !slices.Equal(got, []int{3, 2, 1}) {
					t.Errorf("the store lists %v", got)
				}
				s.Must(errors.Join(j.Save(4), j.Close()))
				s.wantNoGarbage()
			})
		}
	}
}

func TestBucketWithoutItsCheckpointsIsNoFreshStart(t *testing.T) {
	s := newSite(t, 1)
	if _, err := s.peek(simjob.Spec{}); !errors.Is(err, errs.ErrNoCheckpoint) {
		t.Errorf("a new store gives %v", err)
	}
	// The marker of the attempt stays, so only the history knows of the commit.
	j := s.open(simjob.Spec{})
	s.intercept(func(c call, run func() error) error {
		if c.method == "Delete" {
			return errCutOff
		}
		return run()
	})
	s.Must(errors.Join(j.Save(1), j.Close()))
	s.intercept(nil)
	s.wantStep(simjob.Spec{}, 1)
	for _, key := range append([]string{"ckpt-00000001/manifest.json"}, s.keys()...) {
		s3test.Delete(t, vfs.Join(s.url, key))
		if _, err := s.peek(simjob.Spec{}); !errors.Is(err, errs.ErrCorrupt) {
			t.Errorf("without %s: %v", key, err)
		}
	}
}

func TestIncrementalSaveToABucketDoesNotBuildOnAMissingObject(t *testing.T) {
	s := newSite(t, 1)
	j := s.open(simjob.Spec{Options: setup.Options{Incremental: setup.On}})
	s.Must(errors.Join(j.Save(1), j.Save(2)))
	s3test.Delete(t, s.object(1, format.NodeFile(1, 1)))
	if _, err := s.peek(simjob.Spec{}); !errors.Is(err, errs.ErrCorrupt) {
		t.Errorf("got %v", err)
	}
	s.Must(errors.Join(j.Save(3), j.Close()))
	s.wantStep(simjob.Spec{}, 3)
}

func TestDamagedCopyInABucketIsFlushedAgain(t *testing.T) {
	s := newSite(t, 1)
	j := s.open(simjob.Spec{Options: setup.Options{LocalDir: simjob.Fast}})
	s.Must(errors.Join(j.Save(1), j.Flush()))
	s3test.Delete(t, s.object(1, directory.ManifestName))
	s.Must(j.Close())
	s.wantStep(simjob.Spec{}, 1)
	s.wantNoGarbage()
}

func TestStoreThatIsCopiedToABucketFileByFileWorks(t *testing.T) {
	s, spec := newSite(t, 1), simjob.Spec{Options: setup.Options{Incremental: setup.On, FullEvery: 3}}
	j, shell := s.Open(spec), s.Shell()
	s.Must(errors.Join(j.Save(1), j.Save(2), j.Save(3), j.Close()))
	for _, path := range slices.Concat(shell.Glob(simjob.Dir, "*.*"), shell.Glob(simjob.Dir, "*", "*")) {
		data, err := vfs.ReadFile(shell, path, 1<<20)
		s.Must(err)
		s3test.Put(t, s.url+strings.TrimPrefix(path, simjob.Dir), data)
	}
	// Failed flushes leave such directories beside a checkpoint of the same number.
	debris := []string{s.url + "/ckpt-00000002.partial/manifest.json", s.url + "/ckpt-00000003.pruned/manifest.json"}
	for _, url := range debris {
		s3test.Put(t, url, []byte("debris"))
	}
	s.saveSteps(spec)
	s.wantStep(spec, 3)
	s.Must(s.verify())
	if got := s.listed(); !slices.Equal(got, []int{3, 2}) {
		t.Errorf("the store lists %v", got)
	}
	for _, url := range debris {
		s3test.Delete(t, url)
	}
	s.saveSteps(spec, 4, 5, 6, 7)
	s.wantNoGarbage()
}
