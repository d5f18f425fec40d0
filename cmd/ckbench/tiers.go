package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/ckpt-go/ckpt/bench"
)

// tierOptions are the flags that add contenders on node-local storage.
type tierOptions struct {
	dirs    string
	schemes []string
}

func (o *tierOptions) addFlags(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringVar(&o.dirs, "local-dir", "", "node-local `directories`, separated by colons; adds the contenders tierN-SCHEME and tierN-SCHEME-async")
	f.StringSliceVar(&o.schemes, "redundancy", []string{"none", "partner", "xor", "rs:2"}, "`schemes` to measure in each --local-dir")
}

func (o *tierOptions) apply(c *bench.Config) {
	c.Tiers, c.Schemes = splitTiers(o.dirs), cleanAll(o.schemes)
}

// splitTiers reads a list like that of CKPT_LOCAL_DIR.
func splitTiers(list string) (dirs []string) {
	for dir := range strings.SplitSeq(list, ":") {
		if dir = strings.TrimSpace(dir); dir != "" && clean(dir) != "none" {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}
