// What the layers for SCR and VeloC share. Each of their libraries has a hidden copy of it.
//
// A function that returns a bool returns whether it has succeeded, and has explained a failure on
// standard error. Functions are local unless they say that they are collective.
#ifndef COMPAT_H
#define COMPAT_H

#include <limits.h>
#include <stdbool.h>

#include "ckpt.h"

#define PRINTF(n) __attribute__((format(printf, n, n + 1)))

// The size of the buffers for names and paths in both interfaces.
enum { NAME_SIZE = 1024 };

// ---- job.c: the ranks, and messages ----

// Each layer defines the name that its messages begin with.
extern const char library[];

extern struct job {
	MPI_Comm comm;
	int rank, size; // The size is 0 outside job_begin and job_end.
} job;

// These two are collective.
bool job_begin(MPI_Comm comm);
void job_end(void);

// Fails, in the name of a call, unless the job has begun and MPI still runs.
bool job_running(const char *call);

// These return whether ok holds on all ranks, and whether all pass the same. They are collective.
bool all(bool ok);
bool all_same(const char *name, int number);

// Gives all ranks rank 0's bytes, if ok holds there. It is collective.
bool share(bool ok, void *bytes, int size);

// These print a message and return false. All ranks call fail_all and warn alike, and only rank 0 prints.
PRINTF(1) bool fail(const char *format, ...);
PRINTF(1) bool fail_all(const char *format, ...);
PRINTF(1) void warn(const char *format, ...);

// ---- paths.c: files. A path that is filled in has PATH_MAX bytes. ----

PRINTF(2) bool format_path(char *path, const char *format, ...);

// Resolves name against base, or the working directory if that is NULL, and removes "." and "..".
bool absolute_path(char *path, const char *base, const char *name);

// Copies a path into the program's buffer of NAME_SIZE bytes.
bool give_path(char *buffer, const char *path);

// ---- settings.c: configuration files ----

struct settings {
	char *text; // an envz vector
	size_t size;
	bool bad; // A mistake has been reported.
};

// In SCR's files a line may have several pairs, and names are upper case. In an INI file, a value
// runs to the end of its line, and names are lower case.
enum dialect { SCR_PAIRS, INI };

// Adds the settings of one line. If query is not NULL, the line may instead be a name without a
// value, which is copied there. It has PATH_MAX bytes.
void settings_parse(struct settings *s, enum dialect dialect, const char *line, const char *where, char *query);
void settings_read(struct settings *s, enum dialect dialect, const char *path, bool required);

// Sets a value without the spaces and quotes around it. An empty value unsets it.
void settings_set(struct settings *s, const char *name, const char *value);

// Adds the environment variables whose names have a prefix, unless they are empty.
void settings_import(struct settings *s, const char *prefix);

// The take functions remove a setting and return it, or the default. A value has PATH_MAX bytes.
// All but take_raw expand $NAME, ${NAME} and a leading ~/.
bool take_raw(struct settings *s, const char *name, char *value);
bool take_text(struct settings *s, const char *name, char *value);
double take_real(struct settings *s, const char *name, double otherwise, double least);
long take_integer(struct settings *s, const char *name, long otherwise, long least);
bool take_switch(struct settings *s, const char *name, bool otherwise);
// It returns an index into choices, which are separated by ", ".
int take_choice(struct settings *s, const char *name, int otherwise, const char *choices);

// Warns of the settings that nothing has taken, frees s, and returns whether all was well.
bool settings_finish(struct settings *s);

// ---- store.c: a store, as both libraries' restarts and checkpoints use it ----

// The options of ckpt_open. Rank 0 fills them, and shares their bytes.
struct options {
	char text[2 * PATH_MAX]; // an argz vector
	size_t size;
	char redundancy[32]; // An open weakens it until the job's nodes can provide it.
};

// These add an option, unless its CKPT_ variable is set. The name is in upper case.
PRINTF(3) void add_option(struct options *o, const char *name, const char *format, ...);
void add_count(struct options *o, const char *name, long count, const char *word_for_zero);
bool add_local_tier(struct options *o, const char *dir, const char *redundancy);

struct store {
	char dir[PATH_MAX];
	struct options *options;
	ckpt_store *handle; // NULL while it is closed

	enum { IDLE, OFFERED, REJECTED } restore; // After REJECTED, an older checkpoint is waiting.
	ckpt_checkpoint offer;
	int64_t step; // of the save that has begun

	// Programs often ignore the failure of a restart, and start afresh. The standing keeps their
	// saves from displacing the checkpoints that they could not use. It only rises.
	enum standing {
		UNTRIED,
		DOUBTED, // They were damaged, or the program did not want them. Saves prune nothing.
		BLOCKED, // They may be good, but not for this job. Saves fail.
		SETTLED, // The job has restored or saved.
	} standing;
	bool keep_all;
};

enum search { FOUND, ABSENT, FAILED };

// All of these but store_doubt and store_path are collective.
bool store_open(struct store *s);
bool store_close(struct store *s);

// Goes on to the next checkpoint that is wanted and intact, and brings back its files. Wanted
// returns 0, CKPT_ERR_SKIP or the error of a read.
enum search store_find(struct store *s, int (*wanted)(struct store *));

// Ends the offer of store_find, and returns whether it was valid on all ranks.
bool store_conclude(struct store *s, bool valid);

// Ends a restore that the program has not concluded, so that the store takes other calls.
void store_rest(struct store *s);

void store_doubt(struct store *s, enum standing standing);

bool store_begin(struct store *s, int64_t step);

// Returns the path of a file of the save or of the offer, or NULL.
const char *store_path(struct store *s, const char *name);

// Commits the save if it is valid on all ranks. If its files have found no room, it calls rewrite,
// unless that is NULL, to write them in the next place.
bool store_end(struct store *s, bool valid, bool (*rewrite)(void), const ckpt_var *vars, int count);

bool store_flush(struct store *s);

#endif
