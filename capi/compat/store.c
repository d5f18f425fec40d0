// This file opens a store, searches it for a restart, and saves in it.
#include <argz.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compat.h"

enum { MAX_OPTIONS = 32 };

static bool in_environment(const char *name) {
	char variable[64];
	snprintf(variable, sizeof variable, "CKPT_%s", name);
	const char *value = getenv(variable);
	return value != NULL && *value != '\0';
}

// There is always room, since only one option is a path.
void add_option(struct options *o, const char *name, const char *format, ...) {
	if (in_environment(name))
		return;
	va_list args;
	va_start(args, format);
	o->size += sprintf(o->text + o->size, "%s=", name);
	o->size += vsprintf(o->text + o->size, format, args) + 1;
	va_end(args);
}

void add_count(struct options *o, const char *name, long count, const char *word_for_zero) {
	if (count == 0)
		add_option(o, name, "%s", word_for_zero);
	else
		add_option(o, name, "%ld", count);
}

bool add_local_tier(struct options *o, const char *dir, const char *redundancy) {
	char path[PATH_MAX];
	bool expands = dir[0] == '$' || dir[0] == '~'; // on each node
	if (!expands && !absolute_path(path, NULL, dir))
		return false;
	add_option(o, "LOCAL_DIR", "%s", expands ? dir : path);
	if (!in_environment("REDUNDANCY"))
		snprintf(o->redundancy, sizeof o->redundancy, "redundancy=%s", redundancy);
	return true;
}

static bool succeeded(int status) { return status == CKPT_OK || fail_all("%s", ckpt_error()); }

// Both libraries protect checkpoints by default, and still run on too few nodes for that.
static bool weaken_redundancy(struct options *o) {
	if (o->redundancy[0] == '\0' || strstr(o->redundancy, "none") || !all(strstr(ckpt_error(), "CKPT_REDUNDANCY") != NULL))
		return false;
	strcpy(o->redundancy, strstr(o->redundancy, "rs:") ? "redundancy=xor" : "redundancy=none");
	warn("going on with %s (%s)", o->redundancy, ckpt_error());
	return true;
}

bool store_open(struct store *s) {
	if (s->handle != NULL)
		return true;
	struct options *o = s->options;
	const char *list[MAX_OPTIONS] = {"fresh=true"}; // The standing decides who may save.
	int count = 1, status;
	for (char *option = NULL; (option = argz_next(o->text, o->size, option)) != NULL;)
		list[count++] = option;
	if (o->redundancy[0] != '\0')
		list[count++] = o->redundancy;
	if (s->keep_all)
		list[count++] = "keep=all";
	do
		status = ckpt_open(job.comm, s->dir, list, &s->handle);
	while (status == CKPT_ERR_OTHER && weaken_redundancy(o));
	return succeeded(status);
}

bool store_close(struct store *s) {
	store_rest(s);
	int status = ckpt_close(s->handle);
	s->handle = NULL;
	return succeeded(status);
}

void store_doubt(struct store *s, enum standing standing) {
	if (s->standing < standing)
		s->standing = standing;
}

// ended notes that a restore has ended without a checkpoint.
static enum search ended(struct store *s, int status) {
	s->restore = IDLE;
	if (status == CKPT_ERR_NO_CHECKPOINT)
		return ABSENT;
	store_doubt(s, status == CKPT_ERR_SKIP || status == CKPT_ERR_CORRUPT ? DOUBTED : BLOCKED);
	if (status == CKPT_ERR_SKIP)
		return ABSENT;
	succeeded(status);
	return FAILED;
}

enum search store_find(struct store *s, int (*wanted)(struct store *)) {
	int status;
	while ((status = ckpt_restore_begin(s->handle, &s->offer)) == CKPT_OK) {
		status = wanted(s);
		if (status == CKPT_OK && s->offer.ranks != job.size) {
			fail_all("the checkpoint in %s was written by %d ranks, and cannot restart a job of %d", s->dir, s->offer.ranks, job.size);
			ckpt_restore_end(s->handle, CKPT_ERR_CANCELLED);
			s->restore = IDLE;
			store_doubt(s, BLOCKED);
			return FAILED;
		}
		if (status == CKPT_OK && (status = ckpt_read_files(s->handle, NULL, 0)) == CKPT_OK) {
			s->restore = OFFERED;
			return FOUND;
		}
		if ((status = ckpt_restore_end(s->handle, status)) != CKPT_ERR_AGAIN)
			break;
	}
	return ended(s, status);
}

bool store_conclude(struct store *s, bool valid) {
	int status = ckpt_restore_end(s->handle, valid ? CKPT_OK : CKPT_ERR_SKIP);
	s->restore = status == CKPT_ERR_AGAIN ? REJECTED : IDLE;
	store_doubt(s, status == CKPT_OK ? SETTLED : DOUBTED);
	if (status != CKPT_OK && status != CKPT_ERR_AGAIN)
		ended(s, status);
	return status == CKPT_OK;
}

void store_rest(struct store *s) {
	// Cancelling would put a failure in the log and the history, although nothing has failed.
	if (s->restore == OFFERED || (s->restore == REJECTED && ckpt_restore_begin(s->handle, NULL) == CKPT_OK))
		ckpt_restore_end(s->handle, CKPT_OK);
	s->restore = IDLE;
}

// stop_pruning closes the store, so that it opens again with keep=all. Accepting the newest
// checkpoint makes the close flush it, out of reach of the local tier's pruning.
static void stop_pruning(struct store *s) {
	warn("the program has restarted from none of the checkpoints in %s, so this job prunes none there", s->dir);
	if (ckpt_restore_begin(s->handle, NULL) == CKPT_OK)
		ckpt_restore_end(s->handle, CKPT_OK);
	store_close(s);
	s->keep_all = true;
}

bool store_begin(struct store *s, int64_t step) {
	store_rest(s);
	if (s->standing == BLOCKED)
		return fail_all("not saving, because this job has failed to restart from the checkpoints in %s; "
		                "to start afresh, choose another directory", s->dir);
	if (s->standing == DOUBTED && !s->keep_all)
		stop_pruning(s);
	s->step = step;
	return store_open(s) && succeeded(ckpt_save_begin(s->handle, step));
}

const char *store_path(struct store *s, const char *name) {
	const char *path;
	if (ckpt_path(s->handle, name, &path) != CKPT_OK)
		fail("%s", ckpt_error());
	return path;
}

bool store_end(struct store *s, bool valid, bool (*rewrite)(void), const ckpt_var *vars, int count) {
	int status = ckpt_save_end(s->handle, valid ? CKPT_OK : CKPT_ERR_CANCELLED, vars, count);
	while (status == CKPT_ERR_AGAIN && (status = ckpt_save_begin(s->handle, s->step)) == CKPT_OK)
		status = ckpt_save_end(s->handle, rewrite != NULL && rewrite() ? CKPT_OK : CKPT_ERR_CANCELLED, vars, count);
	if (status == CKPT_ERR_CANCELLED)
		return fail_all("dropping checkpoint %lld in %s, which is not valid on every rank", (long long)s->step, s->dir);
	if (status == CKPT_OK)
		s->standing = SETTLED;
	return succeeded(status);
}

bool store_flush(struct store *s) {
	store_rest(s);
	return succeeded(ckpt_flush(s->handle));
}
