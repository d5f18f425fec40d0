package scratch

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/internal/errs"
)

func TestDecodeRefusesBadListings(t *testing.T) {
	file := func(name string, size int) Entry { return Entry{Name: []byte(name), Size: size} }
	for _, l := range []Listing{
		{file("../x", 3)}, {file("/x", 3)}, {file("", 3)}, {file(".", 3)}, {file("a\x00", 3)}, {file("./a", 3)}, {file("d/a", 3)},
		{file("a", 1), file("a", 2)}, {file("a", 1), file("a/b", 2)}, {file("a", -1), file("b", 4)}, {file("a", 2)}, {file("a", 4)},
		{{Name: []byte("d"), Dir: true, Size: 3}},
	} {
		if _, err := DecodeListing(l.Encode(), 3); !errors.Is(err, errs.ErrCorrupt) {
			t.Errorf("%s gives %v", l.Encode(), err)
		}
	}
}

func TestReadNoticesAChange(t *testing.T) {
	dir := t.TempDir()
	for _, now := range []string{"ab", "abcd"} {
		if err := os.WriteFile(filepath.Join(dir, "a"), []byte(now), 0o666); err != nil {
			t.Fatal(err)
		}
		err := newTree(dir, Listing{{Name: []byte("a"), Size: 3}}).Read(make([]byte, 3), 0)
		if err == nil || !strings.Contains(err.Error(), "changed") {
			t.Errorf("%q in place of 3 bytes gives %v", now, err)
		}
	}
}

func TestSweepTakesOnlyTheDead(t *testing.T) {
	base := t.TempDir()
	live, err1 := createDir(base)
	dead, err2 := createDir(base)
	if err := errors.Join(err1, err2); err != nil {
		t.Fatal(err)
	}
	otherHost, link := filepath.Join(base, "ckpt-files-0-elsewhere-1"), filepath.Join(base, prefix()+"link")
	if err := errors.Join(os.Mkdir(otherHost, 0o700), os.Symlink(otherHost, link), dead.lock.Close(), sweep(base)); err != nil {
		t.Fatal(err)
	}
	for path, stays := range map[string]bool{live.Path: true, otherHost: true, link: true, dead.Path: false} {
		if _, err := os.Stat(path); (err == nil) != stays {
			t.Errorf("%s: %v", path, err)
		}
	}
	var log strings.Builder
	space := NewSpace(Config{Log: slog.New(slog.NewTextHandler(&log, nil))})
	space.Remove(live)
	space.Remove(live)
	if _, err := os.Stat(live.Path); err == nil || log.Len() > 0 {
		t.Errorf("after its removal, the directory gives %v, and the log has %q", err, &log)
	}
}
