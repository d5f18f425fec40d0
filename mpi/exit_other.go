//go:build !linux

package mpi

func takeLeave() {}
