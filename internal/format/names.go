package format

// The reserved names of the variables that store the program's own files.
const (
	FilesData    = "ckpt.files"
	FilesListing = "ckpt.files.list"
)
