package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/ckpt-go/ckpt/bench/internal/host"
)

// fio is the peer that measures the raw device. It writes as many bytes as the state has, with
// direct I/O, into new preallocated files, and ends with an fsync.
type fio struct {
	ctx          context.Context
	program, dir string
	bytes        int64
}

type fioSetting struct {
	name, engine      string
	jobs, depth, size int64
}

var fioSettings = []fioSetting{
	{"fio:2x4M", "psync", 2, 1, 4 << 20},
	{"fio:8x4M", "psync", 8, 1, 4 << 20},
	{"fio:aio16x1M", "libaio", 1, 16, 1 << 20},
}

func (f *fio) round(int) ([]sample, error) {
	var samples []sample
	for _, s := range fioSettings {
		seconds, err := f.run(s)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.name, err)
		}
		samples = append(samples, sample{s.name, durableSeconds, seconds}, sample{s.name, filesCreated, float64(s.jobs)})
	}
	return samples, nil
}

func (f *fio) run(s fioSetting) (seconds float64, err error) {
	const page = 4096
	each := max(page, f.bytes/s.jobs/page*page)
	cmd := exec.CommandContext(f.ctx, f.program, "--name=raw", "--rw=write", "--direct=1", "--end_fsync=1",
		"--thread", "--group_reporting", "--output-format=json", "--ioengine="+s.engine,
		fmt.Sprint("--numjobs=", s.jobs), fmt.Sprint("--iodepth=", s.depth), fmt.Sprint("--bs=", min(s.size, each)), fmt.Sprint("--size=", each))
	// The directory is not passed as an argument, because fio would split it at colons.
	if cmd.Dir, err = os.MkdirTemp(f.dir, "fio"); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(cmd.Dir), host.Sync(f.dir)) }()
	if err := host.Warm(2 * int(f.bytes)); err != nil {
		return 0, err
	}
	// Huge pages let the disk take larger requests, as ckpt's own buffers do.
	cmd.Env = append(os.Environ(), "GLIBC_TUNABLES=glibc.malloc.hugetlb=1")
	var stderr strings.Builder
	cmd.Stderr = &stderr
	text, err := cmd.Output()
	if err != nil {
		return 0, fmt.Errorf("%s %s", err.Error(), stderr.String()) // The error is not wrapped, so that ckbench does not exit with fio's code.
	}
	var out struct {
		Jobs []struct {
			Write struct {
				Rate float64 `json:"bw_bytes"`
			}
		}
	}
	if err := json.Unmarshal(text, &out); err != nil || len(out.Jobs) != 1 || out.Jobs[0].Write.Rate <= 0 {
		return 0, fmt.Errorf("no bandwidth in its output: %.200s", text)
	}
	return float64(f.bytes) / out.Jobs[0].Write.Rate, nil
}

func (*fio) close() error { return nil }
