package relaunch

import (
	"os"
	"os/exec"
)

// Windows has no signals to pass on: the console tells the command of Ctrl-C itself.

var warnings []os.Signal

func detach(*exec.Cmd) {}

func forward(*exec.Cmd, os.Signal) {}
