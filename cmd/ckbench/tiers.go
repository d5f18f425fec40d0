package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ckpt-go/ckpt/bench"
	"github.com/ckpt-go/ckpt/internal/setting"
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

func (o *tierOptions) apply(c *bench.Config) (err error) {
	c.Schemes = cleanAll(o.schemes)
	c.Tiers, err = parseTiers(o.dirs)
	return err
}

// parseTiers reads a list like that of CKPT_LOCAL_DIR, and passes over blank entries.
func parseTiers(list string) ([]string, error) {
	entries := slices.DeleteFunc(strings.Split(list, ":"), func(dir string) bool { return clean(dir) == "" })
	dirs, err := setting.Dirs(strings.Join(entries, ":"))
	if err != nil {
		return nil, usage(fmt.Errorf("the local directories %q: %w", list, err))
	}
	return dirs, nil
}
