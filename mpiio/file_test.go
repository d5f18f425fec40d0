package mpiio

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
)

func TestMain(m *testing.M) { mpitest.Main(m) }

// Each round leaves gaps that an earlier one has filled. Rank 1 never has data.
const (
	rounds = 4
	piece  = 1001
	start  = 1<<32 - 3*piece // a sparse file crosses 32 bits
)

func pieceOf(writer, round int) (data []byte, offset int64) {
	n := writer*rounds + round
	return bytes.Repeat([]byte{byte(n + 1)}, piece), start + int64(n)*piece
}

var roundsJob = mpitest.Define("rounds", func(r *mpitest.Rank, dir string) {
	r.Check(os.Chdir(dir)) // Open MPI 4.1 cannot open a one-letter name as it stands
	mine := func(round int) ([]byte, int64) {
		if r.World.Rank() == 1 {
			return nil, 0
		}
		return pieceOf(r.World.Rank()/2, round)
	}
	f, err := Create(r.World, "f", Striping(1<<20, 2))
	r.Check(err)
	for round := range rounds {
		r.Check(f.WriteAtAll(mine(round)))
	}
	r.Check(errors.Join(f.Sync(), f.Close()))

	f, err = Open(r.World, "f", nil)
	r.Check(err)
	want, offset := mine(2)
	got := make([]byte, len(want))
	r.Check(errors.Join(f.ReadAtAll(got, offset), f.Close()))
	if !bytes.Equal(got, want) {
		r.Errorf("read other bytes than were written")
	}
	if _, err := Open(r.World, "absent", nil); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "absent") {
		r.Errorf("opening a missing file gives %v", err)
	}
})

func TestRoundsWithGapsAndAnEmptyRank(t *testing.T) {
	dir := t.TempDir()
	roundsJob.Run(t, mpitest.Cluster{Nodes: []int{2, 1}}, dir)
	f, err := os.Open(filepath.Join(dir, "f"))
	if err != nil {
		t.Fatal(err)
	}
	got, err := io.ReadAll(io.NewSectionReader(f, start, 1<<20))
	var want []byte
	for n := range 2 * rounds {
		data, _ := pieceOf(n/rounds, n%rounds)
		want = append(want, data...)
	}
	if err := errors.Join(err, f.Close()); err != nil || !bytes.Equal(got, want) {
		t.Errorf("the file's %d bytes differ from the %d written: %v", len(got), len(want), err)
	}
}

var limitsJob = mpitest.Define("limits", func(r *mpitest.Rank, dir string) {
	longest := dir + "/" + strings.Repeat("p", maxPath-len(dir)-1)
	key, value := strings.Repeat("k", 35), strings.Repeat("v", 255)
	f, err := Create(r.World, longest, Hints{key: value})
	r.Check(err)
	r.Check(f.Close())
	for _, path := range []string{longest + "p", dir + "/ufs:f"} {
		if _, err := Create(r.World, path, nil); err == nil {
			r.Errorf("created %s", path)
		}
	}
	for _, hints := range []Hints{{key + "k": "1"}, {"k": value + "v"}, {"": "1"}, {"k": ""}} {
		if _, err := Create(r.World, dir+"/f", hints); err == nil {
			r.Errorf("accepted the hints %q", hints)
		}
	}
})

func TestLimitsOfPathsAndHints(t *testing.T) {
	limitsJob.Run(t, mpitest.Cluster{Ranks: 2}, t.TempDir())
}
