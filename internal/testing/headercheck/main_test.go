package main

import (
	"os"
	"path/filepath"
	"testing"
)

func writeSource(t *testing.T, path, statement string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte("package p\nfunc f() {\n"+statement+"\n}\n"), 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestRule(t *testing.T) {
	path := filepath.Join(t.TempDir(), "p.go")
	for statement, want := range map[string]int{
		"if x > 0 {}":                             0,
		"if x := f(); x > 0 {}":                   0,
		"if x, err = f(); err != nil {}":          0,
		"if s.err = f(); errors.Is(s.err, e) {}":  0,
		"if closeErr = f(); closeErr != nil {}":   0,
		"if x, ok = f(); !ok {}":                  0,
		"switch x, err = f(); {case err != nil:}": 0,
		"switch err = f(); err {}":                0,
		"switch x := y.(type) {}":                 0,

		"if s.ownLog = s.log; s.team.Rank() != 0 {}": 1,
		"if x = f(); x > 0 {}":                       1,
		"if x, err = f(); x > 0 {}":                  1,
		"if x, err = 1, f(); err != nil {}":          1,
		"if err = other; err != nil {}":              1,
		"if token = f(); token != nil {}":            1,
		"if x += f(); x > 0 {}":                      1,
		"if x++; x > 0 {}":                           1,
		"if c <- x; x > 0 {}":                        1,
		"if f(); x > 0 {}":                           1,
		"switch x--; x {}":                           1,
		"switch f(); y.(type) {}":                    1,
		"switch err = f(); {case x: g(err)}":         1,
		"if x++; x > 0 {} else if y++; y > 0 {}":     2,
	} {
		writeSource(t, path, statement)
		if got, err := check(path); err != nil || len(got) != want {
			t.Errorf("%s: got %v, %v; want %d findings", statement, got, err, want)
		}
	}
}

func TestPatterns(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"a.go", "notes.txt", "below/b.go", ".hidden/c.go"} {
		writeSource(t, filepath.Join(dir, name), "if x++; x > 0 {}")
	}
	for pattern, want := range map[string]int{dir: 1, dir + "/...": 2} {
		if got, err := check(pattern); err != nil || len(got) != want {
			t.Errorf("%s: got %v, %v; want %d findings", pattern, got, err, want)
		}
	}
	if _, err := check(filepath.Join(dir, "missing")); err == nil {
		t.Error("a missing directory was accepted")
	}
}
