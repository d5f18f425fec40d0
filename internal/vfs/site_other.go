//go:build !linux

package vfs

import "errors"

// Kind implements FS.
func (OS) Kind(string) string { return "unknown" }

// Probe implements FS.
func (OS) Probe(string) (Abilities, error) { return Abilities{}, errors.ErrUnsupported }

func askServer(string) {}
