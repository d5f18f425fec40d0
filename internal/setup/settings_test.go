package setup

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ckpt-go/ckpt/internal/schedule"
)

// resolved returns the options that env gives.
func resolved(t *testing.T, o Options, env map[string]string) Options {
	t.Helper()
	if _, err := o.resolve(env); err != nil {
		t.Error(err)
	}
	return o
}

func TestSettingsAsUsersWriteThem(t *testing.T) {
	defaults := resolved(t, Options{}, nil)
	for _, c := range []struct {
		name  string
		want  Options
		forms []string
	}{
		{"CKPT_LAYOUT", Options{Layout: LayoutShared}, []string{"shared", " Shared\r", "SHARED"}},
		{"CKPT_COMPRESS", Options{Compress: CompressZstd}, []string{"zstd", "Zstd ", "on", "true", "1"}},
		{"CKPT_COMPRESS", Options{Compress: CompressNone}, []string{"off", "None", "false", "no", "never", "disabled", "0"}},
		{"CKPT_KEEP", Options{Keep: Never}, []string{"all", "ALL", "unlimited"}},
		{"CKPT_GROUP_SIZE", Options{GroupSize: 8}, []string{"8", "08", " 8\r\n"}},
		{"CKPT_BUFFER", Options{Buffer: 4 << 30}, []string{"4GiB", "4G", "4g", "4 GB", "4096m", "4294967296", "4Gi", "4096 mi"}},
		{"CKPT_RESTORE_STEP", Options{RestoreStep: new(0)}, []string{"0", "000"}},
		{"CKPT_INCREMENTAL", Options{Incremental: On}, []string{"true", "1", "Yes", "ON", "enabled"}},
		{"CKPT_DIRECT", Options{Direct: Off}, []string{"false", "0", "off", "No", "none", "never", "disabled"}},
		{"CKPT_STRIPE_COUNT", Options{StripeCount: Never}, []string{"off", "none", "false"}},
		{"CKPT_WATCHDOG", Options{Watchdog: Never}, []string{"off", "none", "False", "no"}},
		{"CKPT_WATCHDOG", Options{Watchdog: 90 * time.Minute}, []string{
			"90m", "1h 30m", "1.5H", "+90m", "90min", "1 hour 30 minutes", "1hr30mins", "5400 sec", "5400000ms", "01:30:00", "90:00", "0-1:30", "0-01:30:00",
		}},
		{"CKPT_MTBF", Options{MTBF: 14 * 24 * time.Hour}, []string{"336h", "14d", "14 D", "14days", "2 weeks", "13d24h", "14-0", "14-00:00:00", "336:00:00"}},
		{"CKPT_NODE_MTBF", Options{NodeMTBF: 5 * 365 * 12 * time.Hour}, []string{"2.5y", "2.5 years"}},
		{"CKPT_INTERVAL", Options{Interval: Interval{Steps: 100}}, []string{"100", "100 steps", "100step"}},
		{"CKPT_INTERVAL", Options{Interval: Interval{Time: 30 * time.Minute}}, []string{"30m", "30min", "30:00", "00:30:00"}},
		{"CKPT_INTERVAL", Options{Interval: Interval{Time: Never}}, []string{"off", "never", "none", "false"}},
		{"CKPT_FLUSH_EVERY", Options{FlushEvery: Never}, []string{"never", "Off", "none"}},
		{"CKPT_FLUSH_RATE", Options{FlushRate: 200 << 20}, []string{"200MiB", "200 MB/s", "200Mi/s", "200M/sec"}},
		{"CKPT_SIGNALS", Options{Signals: []syscall.Signal{syscall.SIGALRM, syscall.SIGTERM}}, []string{"ALRM,TERM", "sigalrm, SIGTERM", "14 15", `"ALRM","TERM"`}},
		{"CKPT_SIGNALS", Options{Signals: []syscall.Signal{}}, []string{"none", "off", "false"}},
		{"CKPT_HINTS", Options{Hints: map[string]string{"a": "1", "b": "2"}}, []string{"a=1,b=2", "b = 2, a = 1,", `a="1",b="2"`}},
		{"CKPT_LOCAL_DIR", Options{LocalDir: "/a b:$HOME/c"}, []string{"/a b : $HOME/c", "/a b:~/c", `"/a b":"~/c"`}},
		{"CKPT_LOCAL_DIR", Options{LocalDir: "$HOME"}, []string{"~"}},
		{"CKPT_DOMAINS", Options{Domains: "$RACK"}, []string{"$RACK"}},
	} {
		want := resolved(t, c.want, nil)
		if slices.Equal(want.describe(), defaults.describe()) {
			t.Errorf("%s is tried with its default", c.name)
		}
		for _, form := range c.forms {
			quoted := []string{form, "'" + form + "'"}
			if !strings.Contains(form, `"`) {
				quoted = append(quoted, ` "`+form+`" `)
			}
			for _, form := range quoted {
				if got := resolved(t, Options{}, map[string]string{c.name: form}); !slices.Equal(got.describe(), want.describe()) {
					t.Errorf("%s=%q gives %v", c.name, form, got.describe())
				}
			}
		}
	}
}

func TestWordsThatMeanTheDefault(t *testing.T) {
	defaults := resolved(t, Options{}, nil)
	off := []string{"off", "None", "false", "no", "never", "disabled"}
	words := map[string][]string{
		"CKPT_COMPRESS": {"auto", " Auto"}, "CKPT_LOCAL_DIR": append(off, "0"), "CKPT_REDUNDANCY": append(off, "0"),
		"CKPT_HINTS": off, "CKPT_DOMAINS": off, "CKPT_MTBF": off, "CKPT_NODE_MTBF": off, "CKPT_MAX_CRASHES": off, "CKPT_CHECK_FINITE": off,
		"CKPT_FLUSH_RATE": append(off, "unlimited"), "CKPT_BUFFER": append(off, "auto", "unlimited"), "CKPT_RESTORE_STEP": append(off, "latest", "newest"),
		"CKPT_GROUP_SIZE": {"auto"}, "CKPT_STRIPE_COUNT": {"auto"}, "CKPT_INTERVAL": {"auto"},
	}
	for _, s := range defaults.Settings() {
		for _, word := range append(words[s.Name], " ", `""`, "' '") {
			if got := resolved(t, Options{}, map[string]string{s.Name: word}); !slices.Equal(got.describe(), defaults.describe()) {
				t.Errorf("%s=%q gives %v", s.Name, word, got.describe())
			}
		}
	}
}

func TestDeadlinesAsSchedulersWriteThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		now, then := time.Now(), time.Date(2030, time.January, 31, 18, 0, 0, 0, time.Local)
		for want, forms := range map[time.Time][]string{
			now.Add(90 * time.Minute): {"01:30:00", "90:00", "5400s", "5400.0s", "now+90minutes", "+90min"},
			now.Add(48 * time.Hour):   {"2-00:00:00", "2-0", "48:00:00"},
			time.Unix(6e9, 0):         {"6000000000"}, // from now, what Flux gives for no limit
			schedule.NoDeadline:       {"off", "none", "UNLIMITED", "infinite", "inf"},
			then: {
				"2030-01-31T18:00:00", "2030-01-31 18:00:00", "2030-01-31T18:00", "2030-01-31 18:00",
				then.Format(time.RFC3339), then.Format("2006-01-02 15:04:05-07:00"), then.Format("2006-01-02T15:04:05-0700"),
				fmt.Sprint(then.Unix()), fmt.Sprint("@", then.Unix()), fmt.Sprint(then.Unix(), ".0"),
			},
		} {
			for _, form := range forms {
				if got := resolved(t, Options{}, map[string]string{"CKPT_DEADLINE": form}).Deadline; !got.Equal(want) {
					t.Errorf("%q is %v, want %v", form, got, want)
				}
			}
		}
	})
}

func TestTextInCodeIsReadAsInTheEnvironment(t *testing.T) {
	env := map[string]string{"CKPT_COMPRESS": "zstd", "CKPT_LOCAL_DIR": "/a", "CKPT_REDUNDANCY": "xor"}
	for _, c := range []struct{ given, want Options }{
		{Options{Compress: "off", LocalDir: "OFF", Redundancy: "false"}, Options{Compress: CompressNone, LocalDir: none, Redundancy: none}},
		{Options{Layout: " Shared", LocalDir: `"~/tier"`, Redundancy: "'RS:2'", Domains: "off"}, Options{Layout: LayoutShared, Compress: CompressZstd, LocalDir: "$HOME/tier", Redundancy: "rs:2"}},
		{Options{LocalDir: "/o'brien/a,b:./off:${X}/~://c"}, Options{Compress: CompressZstd, LocalDir: "/o'brien/a,b:./off:${X}/~://c", Redundancy: "xor"}},
	} {
		once := resolved(t, c.given, env)
		twice := resolved(t, once, env) // as on rank 0
		for _, got := range []Options{once, twice} {
			if got.Layout != cmp.Or(c.want.Layout, LayoutNode) || got.Compress != c.want.Compress || got.LocalDir != c.want.LocalDir || got.Redundancy != c.want.Redundancy || got.Domains != "" {
				t.Errorf("%+v gives %v", c.given, got.describe())
			}
		}
	}
}

func TestNoMistakeBecomesADirectory(t *testing.T) {
	for list, want := range map[string]string{
		"~bob/tier":           "home",
		"file:///dev/shm":     "URL",
		"/a:s3://bucket/tier": "URL",
		"true":                "./true",
		"auto":                "./auto",
		"/dev/shm:off":        "./off",
		`"/dev/shm`:           "quote",
		`"$TMPDIR"/tier`:      "quote",
		"/dev/shm,/tmp":       "colons",
		"/dev/shm /tmp":       "colons",
		"/dev/shm;$TMPDIR":    "colons",
		"/dev/shm:":           "empty",
		"${TMPDIR:-/tmp}":     "$NAME",
		"/tmp/$(hostname)":    "$NAME",
	} {
		_, inEnv := new(Options).resolve(map[string]string{"CKPT_LOCAL_DIR": list})
		_, inCode := (&Options{LocalDir: list}).resolve(nil)
		for _, err := range []error{inEnv, inCode} {
			if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "CKPT_LOCAL_DIR") {
				t.Errorf("%s gives %v, want %q", list, err, want)
			}
		}
	}
}

func TestBadSettingsListTheChoices(t *testing.T) {
	for setting, want := range map[string]string{
		"CKPT_LAYOUT=nodes":      "node, shared or hdf5",
		"CKPT_LAYOUT=hdf5":       "shared/hdf5",
		"CKPT_COMPRESS=gzip":     "none or zstd",
		"CKPT_KEEP=0":            "1 or more, or all",
		"CKPT_KEEP=-1":           "1 or more, or all",
		"CKPT_BUFFER=256":        "64KiB or more",
		"CKPT_BUFFER=1e30":       "64KiB or more",
		"CKPT_GROUP_SIZE=2.5":    "1 or more",
		"CKPT_INCREMENTAL=maybe": "true or false",
		"CKPT_STRIPE_SIZE=100K":  "multiple of 64KiB",
		"CKPT_WATCHDOG=10":       "such as 10m",
		"CKPT_INTERVAL=0":        "count of steps",
		"CKPT_NODE_MTBF=999y":    "such as 10h",
		"CKPT_DEADLINE=3600":     "Unix seconds",
		"CKPT_SIGNALS=KILL":      "can be caught",
		"CKPT_REDUNDANCY=rs":     "rs:K",
		"CKPT_KEEP=none":         "1 or more, or all",
		"CKPT_DIRECT=auto":       "true or false",
		"CKPT_STRIPE_COUNT=-1":   "or off",
		"CKPT_BUFFER=512i":       "64KiB or more",
		"CKPT_MTBF=1mo":          "such as 10h",
		"CKPT_MTBF=1h30":         "such as 10h",
		"CKPT_MTBF=-1h":          "such as 10h",
		"CKPT_MTBF=00:00":        "such as 10h",
		"CKPT_MTBF=1:2:3:4":      "such as 10h",
		"CKPT_DEADLINE=2030-01":  "Unix seconds",
		"CKPT_SIGNALS=9":         "can be caught",
		"CKPT_SIGNALS=999":       "can be caught",
		"CKPT_SIGNALS=USR2@300":  "can be caught",
		"CKPT_HINTS=cb_nodes":    "key=value",
	} {
		name, value, _ := strings.Cut(setting, "=")
		if _, err := new(Options).resolve(map[string]string{name: value}); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), name) {
			t.Errorf("%s gives %v, want %q", setting, err, want)
		}
	}
}

func TestCodeOverridesTheEnvironment(t *testing.T) {
	o := Options{Keep: 5, Incremental: Off}
	unknown, err := o.resolve(map[string]string{"CKPT_KEEP": "1", "CKPT_INCREMENTAL": "true", "CKPT_COMPRESS": "zstd", "CKPT_DIR": "x"})
	if err != nil || o.Keep != 5 || o.Incremental != Off || o.Compress != CompressZstd || !slices.Equal(unknown, []string{"CKPT_DIR"}) {
		t.Errorf("got %v, unknown %v: %v", o.describe(), unknown, err)
	}
}
