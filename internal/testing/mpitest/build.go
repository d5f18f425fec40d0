package mpitest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"sync"
	"testing"
)

var builds = struct {
	sync.Mutex
	programs map[string]string
}{programs: map[string]string{}}

// SharedDir returns a directory that lasts until the last test of the binary has ended.
func SharedDir() string { return binDir }

// Build compiles a main package, named by import path or relative to the
// test's directory, and returns the program's path. It does so once per test
// binary, with the binary's own build tags and race setting.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	builds.Lock()
	defer builds.Unlock()
	if builds.programs[pkg] == "" {
		program, err := build(pkg)
		check(t, err)
		builds.programs[pkg] = program
	}
	return builds.programs[pkg]
}

func build(pkg string) (string, error) {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "", errors.New("the test binary does not record its build flags")
	}
	abs, err := filepath.Abs(pkg) // gives "." a name
	if err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(binDir, "")
	if err != nil {
		return "", err
	}
	program := filepath.Join(dir, filepath.Base(abs))
	// Linking is much faster without debug information, and stack traces do not need it.
	args := append([]string{"build", "-buildvcs=false", "-ldflags=-w", "-o", program}, buildFlags(info)...)
	if out, err := exec.Command("go", append(args, pkg)...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build %s: %w\n%s", pkg, err, out)
	}
	return program, nil
}

func buildFlags(info *debug.BuildInfo) []string {
	var flags []string
	for _, setting := range info.Settings {
		if setting.Key == "-tags" || setting.Key == "-race" {
			flags = append(flags, setting.Key+"="+setting.Value)
		}
	}
	return flags
}
