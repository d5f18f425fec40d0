//go:build !linux

package mpi

func runExitHandlers() {}
