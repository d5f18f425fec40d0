// This file has the functions through which the Python package reads checkpoints. They are private
// to that package, and need no MPI. A result called json is a string that the caller frees, and
// ckpt_private_release frees a handle.
#include "_cgo_export.h"
#include "host.h"

// The package refuses a library with another number, so raise it with any change to the private calls.
int ckpt_private_version(void) { return 1; }

// Step may be NULL, for the newest checkpoint.
int ckpt_private_open(char *path, int64_t *step, uintptr_t *checkpoint, char **json) {
	return CALL(goReaderOpen(path, step, checkpoint, json));
}

int ckpt_private_reopen(char *dir, char *attempt, uintptr_t *checkpoint) { return CALL(goReaderReopen(dir, attempt, checkpoint)); }

int ckpt_private_steps(char *path, char **json) { return CALL(goReaderSteps(path, json)); }

int ckpt_private_plan(uintptr_t checkpoint, reader_selection *selection, uintptr_t *read) {
	return CALL(goReaderPlan(checkpoint, selection, read));
}

int ckpt_private_turn(uintptr_t read, void *dst, int64_t bytes, int *done) { return CALL(goReaderTurn(read, dst, bytes, done)); }

int ckpt_private_tree(void *tagged, int64_t bytes, char **json) { return CALL(goReaderTree(tagged, bytes, json)); }

int ckpt_private_listing(void *listing, int64_t bytes, int64_t file_bytes, char **json) {
	return CALL(goReaderListing(listing, bytes, file_bytes, json));
}

int ckpt_private_release(uintptr_t handle) { return CALL(goReaderRelease(handle)); }
