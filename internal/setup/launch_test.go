package setup

import (
	"fmt"
	"maps"
	"strings"
	"testing"
)

func TestHostList(t *testing.T) {
	for names, want := range map[string]string{
		"n7":                            "n7",
		"n10 n9 n8 n12 login n9":        "login,n[8-10,12]",
		"nid0099 nid0100 nid7":          "nid[7,0099-0100]",
		"r1n2 r2n1 r1n1":                "r1n[1-2],r2n1",
		"c1-ib.hpc2.org c2-ib.hpc2.org": "c[1-2]-ib.hpc2.org",
	} {
		if got := hostList(strings.Fields(names)); got != want {
			t.Errorf("%s gives %s, want %s", names, got, want)
		}
	}
	var dense, scattered []string
	for i := range 10_000 {
		dense, scattered = append(dense, fmt.Sprintf("n%05d", i)), append(scattered, fmt.Sprintf("n%05d", 2*i))
	}
	if got := hostList(dense); got != "n[00000-09999]" {
		t.Errorf("got %s", got)
	}
	if got := hostList(scattered); len(got) > maxHostList+3 || !strings.HasPrefix(got, "n[00000,00002,") || !strings.HasSuffix(got, ",...") {
		t.Errorf("got %s", got)
	}
}

func TestJobOf(t *testing.T) {
	for want, env := range map[string]map[string]string{
		" ":            nil,
		"Slurm 7":      {"SLURM_JOB_ID": "7", "PBS_JOBID": "7"},
		"PBS 8[1].srv": {"PBS_JOBID": "8[1].srv"},
		"LSF 9":        {"LSB_JOBID": "9", "LSB_JOBINDEX": "0"},
		"LSF 9[2]":     {"LSB_JOBID": "9", "LSB_JOBINDEX": "2"},
		"Flux ƒ2Ab":    {"FLUX_JOB_ID": "ƒ2Ab", "SLURM_JOB_ID": "7"},
	} {
		if scheduler, id := jobOf(env); scheduler+" "+id != want {
			t.Errorf("%v gives %s %s", env, scheduler, id)
		}
	}
}

func TestChangedSettingsReadAsTheyAreWritten(t *testing.T) {
	want := map[string]string{
		"CKPT_KEEP": "all", "CKPT_INTERVAL": "20m0s", "CKPT_DIRECT": "false", "CKPT_RESTORE_STEP": "0", "CKPT_WATCHDOG": "off",
		"CKPT_SIGNALS": "USR1,TERM", "CKPT_HINTS": "a=1,b=2", "CKPT_FLUSH_EVERY": "off", "CKPT_BUFFER": "65536",
	}
	env := maps.Clone(want)
	env["CKPT_LAYOUT"] = "Node" // the default
	o := Options{Fresh: true}
	want["Fresh"] = "true"
	if _, err := o.resolve(env); err != nil || !maps.Equal(o.changed(), want) {
		t.Errorf("got %v, %v", o.changed(), err)
	}
}
