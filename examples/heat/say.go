package main

import (
	"fmt"

	"github.com/ckpt-go/ckpt"
)

// say prints a line on rank 0.
func (s *solver) say(format string, args ...any) {
	if s.world.Rank() == 0 {
		fmt.Printf(format+"\n", args...)
	}
}

// saySaved reports the checkpoints that were committed since its last call.
func (s *solver) saySaved(store *ckpt.Store) {
	if store.Stats().Step <= s.saved {
		return
	}
	for _, done := range store.History() {
		if done.Op == "save" && done.Err == nil && done.Step > s.saved {
			s.saved = done.Step
			s.say("saved step %d", done.Step)
		}
	}
}
