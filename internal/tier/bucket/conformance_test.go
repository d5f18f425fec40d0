package bucket_test

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/aggregate"
	"github.com/ckpt-go/ckpt/internal/clock"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/testing/s3test"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
	"github.com/ckpt-go/ckpt/internal/testing/tiertest"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/tier/bucket"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/tier/nodelocal"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A remoteBucket implements tiertest.Remote.
type remoteBucket struct {
	t   *testing.T
	url string
}

func newRemoteBucket(t *testing.T) tiertest.Remote { return remoteBucket{t, s3test.URL(t)} }

func (b remoteBucket) Dir() string { return b.url }

func (remoteBucket) Layout(of tier.Tier) stage.Layout {
	if _, home := of.(tier.Home); home {
		return bucket.Objects{Dial: bucket.Dial}
	}
	return aggregate.NodeFiles{}
}

func (b remoteBucket) Contents() map[string]string {
	contents := map[string]string{}
	for _, key := range s3test.Keys(b.t, b.url) {
		contents[key] = string(s3test.Get(b.t, vfs.Join(b.url, key)))
	}
	return contents
}

func (b remoteBucket) Reset(contents map[string]string) {
	for _, key := range s3test.Keys(b.t, b.url) {
		s3test.Delete(b.t, vfs.Join(b.url, key))
	}
	contents[directory.LockName] = "" // The lease has run out.
	for key, data := range contents {
		s3test.Put(b.t, vfs.Join(b.url, key), []byte(data))
	}
}

// A hastyClock has short waits, so that a second writer soon sees a renewal. It does not move, so no lease runs out.
type hastyClock struct{ clock.Clock }

func (hastyClock) After(d time.Duration) <-chan time.Time { return time.After(d / 50) }

func openHome(env tiertest.Env) (*bucket.Tier, error) {
	return bucket.Open(directory.Config{
		Team: env.Group.All(), FS: env.FS, Clock: hastyClock{env.Clock}, Log: env.Log, Dir: env.Dir, ReadOnly: env.ReadOnly,
	}, bucket.Dial)
}

func TestBucketConforms(t *testing.T) {
	tiertest.ConformAt(t, func(env tiertest.Env) (tier.Tier, func() error, error) {
		home, err := openHome(env)
		return home, home.Close, err
	}, newRemoteBucket)
}

func TestLocalTierConformsWithItsLedgerInABucket(t *testing.T) {
	tiertest.ConformAt(t, func(env tiertest.Env) (tier.Tier, func() error, error) {
		home, err := openHome(env)
		if err != nil {
			return nil, nil, err
		}
		g := env.Group
		local, err := nodelocal.Open(nodelocal.Config{
			All: g.All(), Members: g.Members(), Leaders: g.Leaders(), Ledger: home.NewLedger(), FS: env.FS, Clock: env.Clock, Log: env.Log,
			Getenv: os.Getenv, Dirs: []string{simjob.Fast, simjob.Slow}, Scheme: "xor", SetSize: 8, ReadOnly: env.ReadOnly,
		})
		return local, func() error { return errors.Join(local.Close(), home.Close()) }, err
	}, newRemoteBucket)
}
