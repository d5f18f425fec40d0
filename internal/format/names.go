package format

import "fmt"

// The reserved names of the variables that store the program's own files.
const (
	FilesData    = "ckpt.files"
	FilesListing = "ckpt.files.list"
)

// NodeFile names the data file that a leader writes for the checkpoint with a sequence number.
func NodeFile(leader, sequence int) string { return fmt.Sprintf("node-%05d.%d.dat", leader, sequence) }

// HoldsFiles reports whether a variable is one of the two in which SaveFiles stores its files.
func HoldsFiles(name string) bool { return name == FilesData || name == FilesListing }
