package main

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/testing/s3test"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func field() *testkit.Field { return testkit.NewField("u", []int{5000}, layout.Whole([]int{5000})) }

// deadJob leaves step 1 in a store, and step 2 only in CKPT_LOCAL_DIR.
func deadJob(t *testing.T) (dir string) {
	t.Helper()
	slog.SetDefault(slog.New(slog.DiscardHandler))
	t.Setenv("CKPT_LOCAL_DIR", t.TempDir())
	dir, u := t.TempDir(), field()
	s, err := ckpt.Open(dir, ckpt.Options{})
	check(t, err)
	check(t, errors.Join(s.Save(1, u.At(1).Var()), s.Save(2, u.At(2).Var()), s.Close(), os.RemoveAll(filepath.Join(dir, "ckpt-00000002"))))
	return dir
}

func wantOutcome(t *testing.T, dir string, code int, says string) {
	t.Helper()
	if got, message := scavenge(team.Solo, dir); got != code || !strings.Contains(message, says) {
		t.Fatalf("exit code %d with %q, want %d with %q", got, message, code, says)
	}
}

func wantFlushed(t *testing.T, dir string, step int) {
	t.Helper()
	s, err := ckpt.Open(dir, ckpt.Options{ReadOnly: true, LocalDir: "none"})
	check(t, err)
	check(t, errors.Join(field().Restores(s, step), s.Close()))
}

func TestJobsSettingsDoNotHoldItBack(t *testing.T) {
	dir := deadJob(t)
	t.Setenv("CKPT_RESTORE_STEP", "1")
	t.Setenv("CKPT_KEEP", "1")
	wantOutcome(t, dir, 0, "step 2 is in")
	wantFlushed(t, dir, 2)
	_, err := os.Stat(filepath.Join(dir, "ckpt-00000001"))
	check(t, err)
}

func TestForgottenTierIsNotALoss(t *testing.T) {
	dir := deadJob(t)
	tier := os.Getenv("CKPT_LOCAL_DIR")
	t.Setenv("CKPT_LOCAL_DIR", "")
	wantOutcome(t, dir, exitFailed, "CKPT_LOCAL_DIR")
	t.Setenv("CKPT_LOCAL_DIR", tier)
	wantOutcome(t, dir, 0, "step 2 is in")
	t.Setenv("CKPT_LOCAL_DIR", "")
	wantOutcome(t, dir, 0, "step 2 is in")
}

func TestDamagedNewestIsReportedLost(t *testing.T) {
	dir := deadJob(t)
	check(t, testkit.Flip(testkit.Glob(os.Getenv("CKPT_LOCAL_DIR"), "*", "00000002-*", "*.dat")[0], 99))
	wantOutcome(t, dir, exitLost, "lost; step 1 is in")
	wantFlushed(t, dir, 1)
}

func TestMistypedStoreIsNotCreated(t *testing.T) {
	parent := t.TempDir()
	wantOutcome(t, filepath.Join(parent, "typo"), exitFailed, "no checkpoint")
	wantOutcome(t, parent, exitFailed, "no checkpoint")
	if made := testkit.Glob(parent, "*"); len(made) > 0 {
		t.Errorf("it made %v", made)
	}
}

func TestMarkedCopyIsFlushedAgain(t *testing.T) {
	dir := deadJob(t)
	wantOutcome(t, dir, 0, "step 2 is in")
	flushed := filepath.Join(dir, "ckpt-00000002")
	check(t, errors.Join(testkit.Flip(testkit.Glob(flushed, "*.dat")[0], 99), directory.MarkDamaged(vfs.OS{}, flushed, ckpt.ErrCorrupt)))
	wantOutcome(t, dir, 0, "step 2 is in")
	wantFlushed(t, dir, 2)
}

func TestScavengeIntoABucket(t *testing.T) {
	url, u := s3test.URL(t), field()
	slog.SetDefault(slog.New(slog.DiscardHandler))
	t.Setenv("CKPT_LOCAL_DIR", t.TempDir())
	wantOutcome(t, url, exitFailed, url+" holds no checkpoint")
	s, err := ckpt.Open(url, ckpt.Options{})
	check(t, err)
	check(t, errors.Join(s.Save(1, u.At(1).Var()), s.Save(2, u.At(2).Var()), s.Close()))
	for _, key := range s3test.Keys(t, url+"/ckpt-00000002") {
		s3test.Delete(t, url+"/ckpt-00000002/"+key)
	}
	wantOutcome(t, url+"/", 0, "step 2 is in "+url)
	wantFlushed(t, url, 2)
	t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
	wantOutcome(t, url, exitFailed, "SignatureDoesNotMatch")
}
