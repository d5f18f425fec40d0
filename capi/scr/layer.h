// What the files of the layer for SCR share. The conventions are those of compat.h.
#ifndef LAYER_H
#define LAYER_H

#pragma GCC visibility push(default)
#include "scr.h"
#pragma GCC visibility pop

#include "compat.h"

// ---- config.c ----

// Rank 0 fills it, and shares its bytes.
extern struct config {
	char prefix[PATH_MAX];
	char current[PATH_MAX]; // the name of the checkpoint to restart from, or ""
	struct options options;

	bool disabled;
	bool restarts;      // SCR_Have_restart offers checkpoints.
	bool shared_writes; // All ranks see the files of a checkpoint while they are written,
	bool shared_reads;  // and during a restart.
	bool always_output; // Each checkpoint is an output dataset too.
	long flush_every;   // checkpoints between the flushes that the program waits for, or 0

	long interval;   // in calls of SCR_Need_checkpoint
	double seconds;  // between checkpoints
	double overhead; // in percent
	long halt_time;  // in Unix seconds, or 0
} config;

// It is collective.
bool configure(void);

// ---- staging.c ----

// A file's key is its path below the prefix, or "ckpt.outside" followed by its absolute path.
bool file_key(char *key, const char *name);

// Fails if an output file with that key would replace a part of the store.
bool free_for_output(const char *key);

// The staging directory holds the files of one dataset, where all ranks see them. These two are collective.
bool staging_create(void);
void staging_remove(void);

// Removes the staging directories of killed jobs. The caller must hold the store's lock.
void staging_sweep(void);

bool staged_path(char *path, const char *key);

// Notes that the caller writes a file, and returns its path.
bool stage_file(char *path, const char *key);

// Makes sure that the staged files exist, and if need be are durable, and gives each to one rank. It is collective.
bool staging_seal(bool durable);

// Moves the caller's files to their own paths, durably.
bool staging_deliver(void);

// These copy the caller's files into the save, and out of the offered checkpoint.
bool staging_to_store(struct store *s);
bool staging_from_store(struct store *s);

// ---- fileops.c ----

// Durable also syncs the entries of the directories that are created.
bool make_parents(const char *path, bool durable);
bool sync_path(const char *path);

// Makes a new file with the contents of another. It may be a hard link.
bool clone_file(const char *from, const char *to);

// Replaces a file at once and durably, with one that is durable already.
bool move_file(const char *from, const char *to);

// Calls visit for all that is not a directory and, if directories is set, for each directory after its contents.
bool walk(const char *root, bool directories, bool (*visit)(const char *path));

#endif
