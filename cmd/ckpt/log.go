package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/ckpt-go/ckpt/internal/cli/story"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

type launchLog struct {
	Store    string         `json:"store"`
	Launches []story.Launch `json:"launches"`
}

func readLaunches(path string) (log launchLog, err error) {
	if log.Store, err = storeOf(path); err == nil {
		log.Launches, err = story.Read(directory.Store{FS: vfs.Default, Dir: log.Store}, team.Solo.Host(), time.Now())
	}
	return log, err
}

func logCommand() *cobra.Command {
	return reports(&cobra.Command{
		Use:   "log DIR",
		Short: "Tell how each launch began and ended",
		Long: `Tell the story of each launch that opened a store for writing, oldest first: its
job, hosts and settings, what it restored and skipped, its last step, how it
ended, and how much work was lost.`,
		Example:           "  ckpt log run/checkpoints\n  ckpt log --json run/checkpoints | jq -r '.launches[-1].ending'",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeDirs,
		RunE: func(cmd *cobra.Command, args []string) error {
			log, err := readLaunches(args[0])
			if err != nil {
				return err
			}
			return output(cmd, log, describeLaunches)
		},
	})
}

func describeLaunches(p page, log launchLog) {
	if len(log.Launches) == 0 {
		p.line("%s has no record of any launch", log.Store)
	}
	for i, l := range log.Launches {
		if i > 0 {
			p.line("")
		}
		p.line("%s", l.Title())
		for _, line := range l.Lines() {
			p.row("  "+line.Label, line.Text)
		}
	}
}
