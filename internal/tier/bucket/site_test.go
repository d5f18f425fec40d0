package bucket_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/testing/s3test"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/tier/bucket"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A site is a pretend cluster whose store lies in a real bucket. It replaces the program's dialer, so
// its test cannot be parallel.
type site struct {
	*simjob.Cluster
	url  string
	hook atomic.Pointer[callHook]
}

// A call is one call of a bucket.Client.
type call struct {
	method, key string
	data        []byte
}

// A callHook stands in for each call. Calls are concurrent.
type callHook func(c call, run func() error) error

func newSite(t *testing.T, seed uint64) *site {
	url, dial := s3test.URL(t), bucket.Dial
	t.Cleanup(func() { bucket.Register(dial) })
	s := &site{Cluster: simjob.NewCluster(t, seed), url: url}
	bucket.Register(func(name string) (bucket.Client, error) {
		c, err := dial(name)
		return hookedClient{c, s}, err
	})
	return s
}

func (s *site) intercept(h callHook) { s.hook.Store(&h) }

func (s *site) do(c call, run func() error) error {
	if h := s.hook.Load(); h != nil && *h != nil {
		return (*h)(c, run)
	}
	return run()
}

var errCutOff = errors.New("the server is out of reach")

// cutOffAt makes the first call that matches fail, and all later ones.
func (s *site) cutOffAt(matches func(call) bool) {
	var mu sync.Mutex
	cut := false
	s.intercept(func(c call, run func() error) error {
		mu.Lock()
		cut = cut || matches(c)
		reached := !cut
		mu.Unlock()
		if !reached {
			return errCutOff
		}
		return run()
	})
}

// kill ends a job without another request, and then frees its lease, as time would.
func (s *site) kill(j *simjob.Job) {
	s.cutOffAt(func(call) bool { return true })
	j.Kill()
	s.intercept(nil)
	s3test.Put(s.T, vfs.Join(s.url, directory.LockName), nil)
}

func (s *site) open(spec simjob.Spec) *simjob.Job {
	s.T.Helper()
	spec.Dir, spec.Options.Fresh = s.url, true // so that it may save without a restore
	return s.Open(spec)
}

// saveSteps runs a job that saves some steps, and has nothing to warn of.
func (s *site) saveSteps(spec simjob.Spec, steps ...int) {
	s.T.Helper()
	j := s.open(spec)
	for _, step := range steps {
		s.Must(j.Save(step))
	}
	s.Must(j.Close())
	if j.Log() != "" {
		s.T.Errorf("the job has logged %s", j.Log())
	}
}

func (s *site) peek(spec simjob.Spec) (int, error) {
	s.T.Helper()
	spec.Dir = s.url
	return s.Peek(spec)
}

func (s *site) wantStep(spec simjob.Spec, want int) {
	s.T.Helper()
	if step, err := s.peek(spec); err != nil || step != want {
		s.T.Fatalf("restored step %d, %v; want step %d of %q", step, err, want, s.keys())
	}
}

func (s *site) store() directory.Store { return directory.Store{FS: vfs.Buckets, Dir: s.url} }

func (s *site) listed() []int {
	s.T.Helper()
	sequences, err := s.store().List()
	s.Must(err)
	return sequences
}

// object returns the URL of an object in a checkpoint.
func (s *site) object(sequence int, name string) string {
	return vfs.Join(s.url, tier.Name(sequence), name)
}

// keys returns the names of the objects that belong to checkpoints.
func (s *site) keys() []string {
	return slices.DeleteFunc(s3test.Keys(s.T, s.url), func(key string) bool { return !strings.HasPrefix(key, "ckpt-") })
}

// verify reads all of each committed checkpoint, unless that is pruned meanwhile.
func (s *site) verify() error {
	for _, sequence := range s.listed() {
		err := verifyCheckpoint(s.store().Path(sequence))
		if err != nil && slices.Contains(s.listed(), sequence) {
			return fmt.Errorf("%s is committed but not whole: %w", tier.Name(sequence), err)
		}
	}
	return nil
}

func verifyCheckpoint(url string) error {
	m, _, err := directory.ReadManifest(vfs.Buckets, url)
	if err != nil {
		return err
	}
	r, err := fetch.NewReader(team.Solo, &fetch.Source{FS: vfs.Buckets, Dir: url, Manifest: m}, 0)
	if err != nil {
		return err
	}
	return r.Verify()
}

// wantNoGarbage requires that the bucket holds what its checkpoints need, and no more.
func (s *site) wantNoGarbage() {
	s.T.Helper()
	s.Must(s.verify())
	var want []string
	listed := s.listed()
	for _, sequence := range listed {
		m, _, err := directory.ReadManifest(vfs.Buckets, s.store().Path(sequence))
		s.Must(err)
		want = append(want, tier.Name(sequence)+"/"+directory.ManifestName)
		for _, f := range m.Files {
			want = append(want, tier.Name(f.Generation)+"/"+f.Name)
			if !slices.Contains(listed, f.Generation) {
				want = append(want, tier.Name(f.Generation)+string(directory.Pruned))
			}
		}
	}
	slices.Sort(want)
	got := slices.DeleteFunc(s.keys(), func(key string) bool {
		return strings.HasSuffix(key, ".pin") || strings.HasSuffix(key, ".local") ||
			strings.Contains(key, ".rollback-to-") || strings.Contains(key, ".branch-from-")
	})
	if uploads := s3test.Unfinished(s.T, s.url); !slices.Equal(got, slices.Compact(want)) || len(uploads) > 0 {
		s.T.Fatalf("the checkpoints %v have the objects %q, and the unfinished uploads %q", listed, got, uploads)
	}
}

type hookedClient struct {
	bucket.Client
	site *site
}

func hookedCall[T any](h hookedClient, c call, run func() (T, error)) (result T, _ error) {
	err := h.site.do(c, func() (err error) {
		result, err = run()
		return err
	})
	if err != nil {
		return *new(T), err
	}
	return result, nil
}

func (h hookedClient) Put(key string, data []byte, o bucket.PutOptions) (string, error) {
	return hookedCall(h, call{"Put", key, data}, func() (string, error) { return h.Client.Put(key, data, o) })
}

func (h hookedClient) Head(key string) (bucket.Object, error) {
	return hookedCall(h, call{"Head", key, nil}, func() (bucket.Object, error) { return h.Client.Head(key) })
}

func (h hookedClient) Read(key string, dst []byte, offset int64) (int, error) {
	return hookedCall(h, call{"Read", key, nil}, func() (int, error) { return h.Client.Read(key, dst, offset) })
}

func (h hookedClient) List(prefix string, limit int) ([]bucket.Object, error) {
	return hookedCall(h, call{"List", prefix, nil}, func() ([]bucket.Object, error) { return h.Client.List(prefix, limit) })
}

func (h hookedClient) Delete(key string) error {
	return h.site.do(call{"Delete", key, nil}, func() error { return h.Client.Delete(key) })
}

func (h hookedClient) UploadPart(key, id string, number int, data []byte) (bucket.Part, error) {
	return hookedCall(h, call{"UploadPart", key, data}, func() (bucket.Part, error) { return h.Client.UploadPart(key, id, number, data) })
}

func (h hookedClient) CompleteUpload(key, id string, parts []bucket.Part) error {
	return h.site.do(call{"CompleteUpload", key, nil}, func() error { return h.Client.CompleteUpload(key, id, parts) })
}

func (h hookedClient) AbortUploads(prefix string) (int, error) {
	return hookedCall(h, call{"AbortUploads", prefix, nil}, func() (int, error) { return h.Client.AbortUploads(prefix) })
}
