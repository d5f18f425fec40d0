package main

import (
	"encoding/binary"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
)

// fieldFile returns the path of a smooth field of 8 x 32 x 64 float32 values.
func fieldFile(t *testing.T) string {
	var data []byte
	for i := range 8 * 32 * 64 {
		data = binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(300+math.Sin(float64(i)/500))))
	}
	path := filepath.Join(t.TempDir(), "my field.f32")
	if err := os.WriteFile(path, data, 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestUsersOwnField(t *testing.T) {
	out := mpitest.Command(t, mpitest.Cluster{Ranks: 3}, mpitest.Build(t, "."), "--dir", userDir(t), "--field", fieldFile(t), "--shape", "8 X 32 X 64",
		"--type", "Float32", "--size", "1M", "--vars", "2", "--rounds", "1", "--contenders", "posix,node,node-zstd", "--skip", "memory", "--json").Run()
	r, medians := decode(t, out.Stdout)
	if stored := medians["node-zstd"]["stored_bytes"]; r.Bytes != 3<<20 || stored <= 0 || stored > r.Bytes/2 || medians["node"]["reshape_seconds"] <= 0 {
		t.Errorf("%v bytes give %v", r.Bytes, medians)
	}
}

func TestSolverIsMeasuredWithAndWithoutSaves(t *testing.T) {
	out := mpitest.Command(t, mpitest.Cluster{Ranks: 2}, mpitest.Build(t, "."),
		"--dir", userDir(t), "--size", "2M", "--rounds", "1", "--contenders", "node,node-async", "--solver", "50ms", "--json").Run()
	_, medians := decode(t, out.Stdout)
	for _, name := range []string{"node", "node-async", "nothing"} {
		if _, ok := medians[name]["lost_seconds"]; !ok || name != "nothing" && medians[name]["stall_seconds"] <= 0 {
			t.Errorf("%s has %v", name, medians[name])
		}
	}
}

func TestBadField(t *testing.T) {
	for flags, message := range map[string]string{
		"":                                  "need each other",
		"--shape 8x32x64":                   "has 65536 bytes",
		"--shape 8*32*64":                   "is not like",
		"--shape 8x0":                       "positive sizes",
		"--shape 8,32,32 --type int":        "unknown type",
		"--shape 8,32,32 --workload keyed":  "only the raw workload",
		"--shape 8,32,32 --solver -1s":      "negative",
		"--shape 8,32,32 --field absent":    "no such file",
		"--shape 4294967296,4294967296,999": "has 65536 bytes",
	} {
		cmd := outside(t, append([]string{"--field", fieldFile(t)}, strings.Fields(flags)...)...)
		cmd.Dir = userDir(t)
		out, _ := cmd.CombinedOutput()
		if code := cmd.ProcessState.ExitCode(); code != exitUsage || !strings.Contains(string(out), message) {
			t.Errorf("%s: exit code %d and %q, want %q", flags, code, out, message)
		}
	}
}
