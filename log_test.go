package ckpt_test

import (
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/transcript"
)

// Two stores share a logger. Each gets lines from its setup, its engine, a tier and an impatient watchdog.
func TestLogLinesNameTheirStore(t *testing.T) {
	t.Setenv("CKPT_NONSENSE", "1")
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	var log transcript.Buffer
	logger := slog.New(slog.NewJSONHandler(&log, nil))
	said := map[string]string{}
	var stores []*ckpt.Store
	for range 2 {
		dir, local := t.TempDir(), t.TempDir()
		alias := filepath.Join(t.TempDir(), "alias")
		must(os.Symlink(local, alias))
		store, err := ckpt.Open(dir, ckpt.Options{Logger: logger, LocalDir: local + ":" + alias, Watchdog: time.Microsecond})
		must(err)
		stores, said[dir] = append(stores, store), ""
	}
	for _, store := range stores {
		x := ckpt.Value("x", new(1))
		must(errors.Join(store.Save(1, x), store.Save(2, x), store.Flush()))
		_, err := store.RestoreFunc(func(c *ckpt.Checkpoint) error { return map[int]error{2: ckpt.ErrSkip}[c.Step()] })
		must(err)
		if _, err := store.Restore(ckpt.Value("y", new(1))); !errors.Is(err, ckpt.ErrMismatch) {
			t.Fatal(err)
		}
		must(store.Close())
	}

	for line := range strings.Lines(log.String()) {
		var fields map[string]any
		must(json.Unmarshal([]byte(line), &fields))
		dir, _ := fields["store"].(string)
		if _, ok := said[dir]; !ok || strings.Count(line, `"store":`) != 1 {
			t.Fatalf("the line does not name one store: %s", line)
		}
		said[dir] += line
		for name, value := range fields {
			if value == "" || value == nil {
				t.Errorf("%s is empty: %s", name, line)
			}
		}
	}
	for dir, lines := range said {
		for _, want := range []string{"has not returned", "unknown setting", "store opened", "the same directory", `save"`, `flush"`, "passing over", `restore"`, "restore failed"} {
			if !strings.Contains(lines, want) {
				t.Errorf("no line of %s says %q", dir, want)
			}
		}
	}
}
