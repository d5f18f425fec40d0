package hdf5

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/foreign"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/h5"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/internal/vars/govar"
)

// deflatedTable writes a dataset "rows" whose deflated chunks each hold all rows of so many
// columns. It returns the file and the rows.
func deflatedTable(t testing.TB, rows, columns int) (path string, table [][3]int64) {
	t.Helper()
	table = make([][3]int64, rows)
	for i := range table {
		table[i] = [3]int64{int64(i), int64(grid.Mix(uint64(i)) % 100), -int64(i)}
	}
	dir := t.TempDir()
	raw, config, path := filepath.Join(dir, "raw"), filepath.Join(dir, "config"), filepath.Join(dir, "table.h5")
	settings := fmt.Appendf(nil, "PATH rows\nINPUT-CLASS IN\nINPUT-SIZE 64\nRANK 2\nDIMENSION-SIZES %d 3\nOUTPUT-CLASS IN\nOUTPUT-SIZE 64\n"+
		"CHUNKED-DIMENSION-SIZES %[1]d %d\nCOMPRESSION-TYPE GZIP\nCOMPRESSION-PARAM 1\n", rows, columns)
	if err := errors.Join(os.WriteFile(raw, elem.Bytes(table), 0o600), os.WriteFile(config, settings, 0o600)); err != nil {
		t.Fatal(err)
	}
	out, err := exec.CommandContext(t.Context(), "h5import", raw, "-c", config, "-o", path).CombinedOutput()
	if errors.Is(err, exec.ErrNotFound) {
		t.Skip("h5import is not installed")
	}
	if err != nil {
		t.Fatalf("h5import: %v\n%s", err, out)
	}
	return path, table
}

// bytesRead returns how much the process has read from files.
func bytesRead(t testing.TB) (n int64) {
	text, err := os.ReadFile("/proc/self/io")
	if err == nil {
		_, err = fmt.Fscanf(strings.NewReader(string(text)), "rchar: %d", &n)
	}
	if err != nil {
		t.Skipf("the kernel does not count reads: %v", err)
	}
	return n
}

// importByOwner checks an import of the table into RowsBy, and returns how many times it has read the file.
func importByOwner(t testing.TB, path string, table [][3]int64, buffer int64) (passes float64) {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	var got [][3]int64
	list := []vars.Var{govar.Rows("rows", &got).By(func(unsafe.Pointer) int { return 0 })}
	f, err := h5.Open(path)
	must(err)
	before := bytesRead(t)
	must(errors.Join(foreign.Import(team.Solo, f, list, buffer, slog.Default()), f.Close()))
	read := bytesRead(t) - before
	if !slices.Equal(got, table) {
		t.Error("the imported rows differ")
	}
	info, err := os.Stat(path)
	must(err)
	return float64(read) / float64(info.Size())
}

func TestImportByOwnerReadsALargeChunkOnceInEachPass(t *testing.T) {
	for _, columns := range []int{1, 3} {
		path, table := deflatedTable(t, 150_000, columns)
		if passes := importByOwner(t, path, table, 2<<20); passes > 2.5 {
			t.Errorf("with %d columns in a chunk, the file was read %.1f times", columns, passes)
		}
	}
}

func BenchmarkImportByOwner(b *testing.B) {
	for _, millions := range []int{1, 4, 10, 40} {
		b.Run(fmt.Sprint(millions, "M"), func(b *testing.B) {
			for path, table := deflatedTable(b, millions*1_000_000, 3); b.Loop(); {
				b.ReportMetric(importByOwner(b, path, table, 0), "passes")
			}
		})
	}
}
