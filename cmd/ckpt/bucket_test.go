//go:build linux

package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/cli/inspect"
	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/testing/s3test"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
	"github.com/ckpt-go/ckpt/restart"
)

// newBucket returns the URL of an empty bucket. The test runs in a directory of its own, where
// no URL must be taken for a path.
func newBucket(t *testing.T) string {
	t.Helper()
	url, dir := vfs.Dir(s3test.URL(t)), t.TempDir()
	t.Chdir(dir)
	t.Cleanup(func() {
		if strays := testkit.Glob(dir, "[sS]3:*"); len(strays) > 0 {
			t.Errorf("a URL has become %q", strays)
		}
	})
	return url
}

// saveFields saves the steps from 1 to n.
func saveFields(t *testing.T, url string, opts ckpt.Options, n int) {
	t.Helper()
	opts.Keep, opts.Logger = ckpt.KeepAll, slog.New(slog.DiscardHandler)
	store, err := ckpt.Open(url, opts)
	check(t, err)
	for step := 1; step <= n; step++ {
		check(t, store.Save(step, fields(step)...))
	}
	check(t, store.Close())
}

// upload copies a directory into a bucket, key by key.
func upload(t *testing.T, dir, url string) {
	t.Helper()
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		s3test.Put(t, url+"/"+name, data)
		return err
	}))
}

func TestCommandsOnABucket(t *testing.T) {
	for name, prefix := range map[string]string{"root": "", "odd": "/a b+c/100%20 ü热?#=&"} {
		t.Run(name, func(t *testing.T) {
			url := newBucket(t) + prefix
			given, local := url+"/", saveSteps(t, ckpt.Options{}, 4, fields)
			saveFields(t, given, ckpt.Options{}, 4)
			first, second, last := url+"/ckpt-00000001", url+"/ckpt-00000002", url+"/ckpt-00000004"

			list := callJSON[[]inspect.Summary](t, 0, "ls", given)
			if len(list) != 4 || list[3].Path != last || list[3].Health != inspect.OK || list[3].Kept != "recent" {
				t.Errorf("ls gave %+v", list)
			}
			if one := callJSON[[]inspect.Summary](t, 0, "ls", last+"/"); !reflect.DeepEqual(one, list[3:]) {
				t.Errorf("ls of one checkpoint gave %+v", one)
			}
			call(t, 0, line("show", "--stats", "--step", "2", given), second)
			call(t, 0, line("verify", given), first+" (step 1): ok", last+" (step 4): ok")
			call(t, 0, line("diff", local, given), "B: "+last, "4 equal")
			call(t, exitDifferent, line("diff", first, "S3"+given[2:]), "A: "+first, "B: "+last)
			if u := callJSON[[]inspect.Usage](t, 0, "du", given)[0]; u.Path != url || u.Checkpoints != 4 || u.Files != 8 {
				t.Errorf("du gave %+v", u)
			}
			call(t, 0, line("export", given, "u"), call(t, 0, line("export", local, "u")))
			call(t, 0, line("export", given, "-o", "all.h5"))
			call(t, 0, line("plot", given, "u"))
			if log := callJSON[launchLog](t, 0, "log", last); log.Store != url || len(log.Launches) != 1 || log.Launches[0].Ending != "closed" {
				t.Errorf("log gave %+v", log)
			}
			call(t, 0, line("report", given), "4 saves")

			call(t, 0, line("halt", given), "writes "+url+" to save")
			call(t, 1, line("run", "--dir", given, "false"), "a halt was requested")
			call(t, 0, line("halt", "--cancel", last))
			call(t, 1, line("run", "--dir", given, "--retries", "0", "false"), "the limit of 0")

			call(t, 0, line("pin", first, "--label", "figure 3"), "pinned "+first)
			call(t, exitUsage, line("rollback", given), "--step")
			call(t, 0, line("rollback", second+"/"), "goes on from "+second, "2 checkpoints")
			call(t, 0, line("ls", given), "pinned (figure 3)", "abandoned branch: step 3 to 4")
			c, err := restart.Open(given)
			check(t, err)
			if c.Dir() != second {
				t.Errorf("restart opens %s", c.Dir())
			}
			call(t, 0, line("pin", "--remove", first))
			call(t, 0, line("prune", "--keep", "1", given), "removed "+first)
			if dirs, err := restart.List(given); err != nil || !slices.Equal(dirs, []string{last, url + "/ckpt-00000003", second}) {
				t.Errorf("restart lists %q, with error %v", dirs, err)
			}
			call(t, exitFailed, line("show", first), first+": file does not exist")

			s3test.Delete(t, second+"/manifest.json")
			data := last + "/" + format.NodeFile(0, 4)
			s3test.Delete(t, data)
			call(t, 0, line("ls", given), second+"/manifest.json", data)
			call(t, exitDamaged, line("verify", given), second+": damaged, and marked", last+" (step 4): damaged, and marked")
		})
	}
}

func TestCopyWithBuckets(t *testing.T) {
	bucket := newBucket(t)
	for _, name := range []ckpt.Layout{ckpt.LayoutNode, ckpt.LayoutShared, ckpt.LayoutHDF5} {
		local, url := saveSteps(t, ckpt.Options{Layout: name}, 1, fields), fmt.Sprint(bucket, "/new/", name)
		if c := callJSON[copied](t, 0, "cp", local, url+"/"); c.Layout != "node" || c.Path != url+"/ckpt-00000001" {
			t.Errorf("the copy of the layout %s is %+v", name, c)
		}
		call(t, 0, line("diff", local, url))
		back := copyOf(t, url, "--layout", string(name))
		call(t, 0, line("diff", local, back))
		call(t, 0, line("ls", back), "1 of "+url+" ")
	}

	url, other := bucket+"/new/node", newBucket(t)
	call(t, 0, line("cp", url, other, "--compress", "zstd", "--set", "time=7", "--drop", "w", "--rename", "u=x", "--set-step", "9", "--tolerance", "v=0.1"),
		"copied "+url+"/ckpt-00000001 to "+other+"/ckpt-00000001 (step 9")
	call(t, 0, line("diff", "--bounds", url, other, "v"), "1 within the tolerance")
	call(t, 0, line("export", other, "x", "-o", "x.npy"))
	call(t, 0, line("cp", "--replace", "v=x.npy", other, other+"/"))
	var now float64
	if step := restoreFrom(t, other, ckpt.Value("time", &now)); step != 9 || now != 7 {
		t.Errorf("the copy has step %d and time %v", step, now)
	}
	call(t, 0, line("export", other, "v"), strings.SplitN(call(t, 0, line("export", url, "u")), "\n", 2)[1])
	if parent := newestManifest(t, other).Parent; parent.Store != "" {
		t.Errorf("a copy within a store has the parent %+v", parent)
	}

	before := s3test.Keys(t, bucket)
	for says, args := range map[string][]string{
		"only the layout node":                             {"cp", url, bucket + "/x", "--layout", "shared"},
		"and not hdf5":                                     {"cp", url, bucket + "/x", "--layout", "hdf5"},
		url + "/ckpt-00000001 is the name of one":          {"cp", url, url + "/ckpt-00000001/below"},
		bucket + "/new is not a store":                     {"cp", url, bucket + "/new"},
		"it is a URL":                                      {"cp", url, bucket + "/x", "--replace", "u=" + bucket + "/u.npy"},
		"must lie in a directory":                          {"export", url, "-o", "series.xdmf"},
		`a.h5" for "-o, --output" flag: it must be a loc`:  {"export", url, "-o", bucket + "/a.h5"},
		`a.npy" for "-o, --output" flag: it must be a loc`: {"export", url, "u", "-o", bucket + "/a.npy"},
		"a.png":           {"plot", url, "u", "-o", bucket + "/a.png"},
		"a.html":          {"report", url, "-o", bucket + "/a.html"},
		"--done-file":     {"run", "--done-file", bucket + "/done", "true"},
		"names no bucket": {"run", "--dir", "s3://", "true"},
	} {
		call(t, exitUsage, args, says)
	}
	damaged := save(t, fields(1)...)
	_, chunks := chunksOf(t, nth(damaged, 1))
	check(t, testkit.Flip(testkit.Glob(nth(damaged, 1), "*.dat")[0], chunks["w"].Offset))
	call(t, exitDamaged, line("cp", damaged, bucket+"/x"))
	if after := s3test.Keys(t, bucket); !slices.Equal(after, before) {
		t.Errorf("failed commands have changed %q to %q", before, after)
	}
}

func TestIncrementalCheckpointInABucketOutlivesItsBase(t *testing.T) {
	bucket, opts := newBucket(t), ckpt.Options{Incremental: ckpt.On}
	local := saveSteps(t, opts, 4, fields)
	saveFields(t, bucket+"/saved", opts, 4)
	upload(t, local, bucket+"/copied")
	for _, url := range []string{bucket + "/saved", bucket + "/copied"} {
		call(t, 0, line("cp", url, url)) // so that the newest is independent
		call(t, 0, line("pin", nth(url, 4)))
		call(t, 0, line("prune", "--keep", "1", url), "removed "+nth(url, 1), "removed "+nth(url, 3))
		list := callJSON[[]inspect.Summary](t, 0, "ls", url)
		if m, _ := chunksOf(t, nth(url, 4)); m.Oldest() != 1 || len(list) != 2 || list[0].Health != inspect.OK {
			t.Errorf("it goes back to %d, and ls gave %+v", m.Oldest(), list)
		}
		call(t, 0, line("verify", url))
		call(t, 0, line("diff", local, copyOf(t, nth(url, 4))))
		var cells [2][40 * 50]float64
		for i, dir := range []string{local, nth(url, 4)} {
			c, err := restart.Open(dir)
			check(t, err)
			check(t, restart.Read(cells[i][:], c, "v", layout.Whole([]int{40, 50})))
		}
		if !bytes.Equal(elem.Bytes(cells[0][:]), elem.Bytes(cells[1][:])) {
			t.Error("restart reads other values from the bucket")
		}
		call(t, 0, line("pin", "--remove", nth(url, 4)))
		call(t, 0, line("prune", "--keep", "1", url))
		if left := slices.DeleteFunc(s3test.Keys(t, url), func(key string) bool { return !strings.HasPrefix(key, "ckpt-") }); len(left) != 2 {
			t.Errorf("pruning has left %q", left)
		}
	}
}

func TestFixturesCopiedIntoABucket(t *testing.T) {
	root, err := filepath.Abs("../../tests/testdata/format")
	check(t, err)
	bucket, fixtures := newBucket(t), testkit.Glob(root, "v*", "*", "ckpt-00000002")
	if len(fixtures) < 6 {
		t.Fatal(fixtures)
	}
	for i, fixture := range fixtures {
		local, url := filepath.Dir(fixture), fmt.Sprint(bucket, "/", i)
		upload(t, local, url)
		for _, command := range line("ls", "du", "verify", "show") {
			want := strings.ReplaceAll(call(t, 0, line(command, "--json", local)), local, url)
			call(t, 0, line(command, "--json", url), want)
		}
		call(t, 0, line("diff", local, url))
	}
}

func TestRestoreStepNamesABucket(t *testing.T) {
	bucket := newBucket(t)
	url, other := bucket+"/a=b c", bucket+"/other"
	saveFields(t, url, ckpt.Options{}, 2)
	saveFields(t, other, ckpt.Options{}, 2)
	t.Setenv("CKPT_RESTORE_STEP", url+"/=1")
	if named, unnamed := restoreFrom(t, url, fields(0)...), restoreFrom(t, other, fields(0)...); named != 1 || unnamed != 2 {
		t.Errorf("the named store restores step %d, and another step %d", named, unnamed)
	}
	environ := environs("")
	before := slices.Contains(environ(), "CKPT_RESTORE_STEP="+url+"/=1")
	call(t, 0, line("cp", other, url))
	if after := slices.Contains(environ(), "CKPT_RESTORE_STEP="+url+"/=1"); !before || after {
		t.Errorf("ckpt run passes the step on before a save: %v, and after it: %v", before, after)
	}
	t.Setenv("CKPT_RESTORE_STEP", bucket+"/typo=1")
	if _, err := ckpt.Open(url, ckpt.Options{ReadOnly: true}); err == nil || !strings.Contains(err.Error(), bucket+"/typo: ") {
		t.Errorf("a mistyped store gives %v", err)
	}
}
