package main

import (
	"slices"
	"testing"
)

func TestFlagsAreReadAsSettingsAre(t *testing.T) {
	for list, want := range map[string][]string{"": nil, "off": nil, `"/a:~/b"`: {"/a", "$HOME/b"}, "/a: :/b:": {"/a", "/b"}} {
		if got, err := parseTiers(list); err != nil || !slices.Equal(got, want) {
			t.Errorf("--local-dir %s gives %q, %v", list, got, err)
		}
	}
	if got, err := parseTiers("file:///dev/shm"); err == nil {
		t.Errorf("a URL gives %q", got)
	}
	o := doctorOptions{size: "512Mi", probe: "'1Ki'"}
	o.config.Dir, o.config.Timeout = ".", 1
	if err := o.parse(); err != nil || o.config.Size != 512<<20 || o.config.Probe != 1<<10 {
		t.Errorf("the sizes are %d and %d: %v", o.config.Size, o.config.Probe, err)
	}
}
