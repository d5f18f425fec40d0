package ckpt

import (
	"slices"
	"strings"
	"testing"
)

func TestSettingsAsUsersWriteThem(t *testing.T) {
	for name, forms := range map[string][]string{ // the first is the clean one
		"CKPT_LAYOUT":      {"shared", " Shared\r", "SHARED"},
		"CKPT_COMPRESS":    {"zstd", "Zstd "},
		"CKPT_KEEP":        {"all", "ALL"},
		"CKPT_GROUP_SIZE":  {"8", "08", " 8\r\n"},
		"CKPT_BUFFER":      {"4GiB", "4G", "4g", "4 GB", "4096m", "4294967296"},
		"CKPT_INCREMENTAL": {"true", "1", "Yes", "ON"},
		"CKPT_WATCHDOG":    {"90m", "1h 30m", "1.5H"},
		"CKPT_MTBF":        {"720h", "30d", "30 D"},
		"CKPT_INTERVAL":    {"100", "100 steps"},
		"CKPT_FLUSH_EVERY": {"never", "Off"},
		"CKPT_FLUSH_RATE":  {"200MiB", "200 MB/s"},
		"CKPT_SIGNALS":     {"USR2,TERM", "sigusr2, SIGTERM"},
		"CKPT_HINTS":       {"a=1,b=2", "b = 2, a = 1,"},
	} {
		var defaults, clean Options
		_, _ = defaults.resolve(map[string]string{name: " "})
		for i, form := range forms {
			var o Options
			if _, err := o.resolve(map[string]string{name: form}); err != nil {
				t.Fatal(err)
			}
			if i == 0 {
				clean = o
			}
			if !slices.Equal(o.describe(), clean.describe()) || slices.Equal(o.describe(), defaults.describe()) {
				t.Errorf("%s=%q gives %v", name, form, o.describe())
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
