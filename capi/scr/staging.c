// This file keeps a dataset's files in a directory below the prefix, until the dataset is complete.
//
// Unlike the private directories of ckpt_path, it lets several ranks open one file, and an output
// file needs only a rename to reach its own path.
#include <argz.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "layer.h"

#define OUTSIDE "ckpt.outside"
#define STAGING "ckpt.staging"

static struct staging {
	char dir[PATH_MAX]; // "" while there is none
	char *keys;         // an argz vector of the caller's files
	size_t size;
	bool delivered;
} staging;

#define EACH_KEY(key) for (char *key = NULL; (key = argz_next(staging.keys, staging.size, key)) != NULL;)

static bool add_key(const char *key) { return argz_add(&staging.keys, &staging.size, key) == 0 || fail("out of memory"); }

// below returns the rest of a path that lies in dir, or NULL.
static const char *below(const char *path, const char *dir) {
	size_t length = strlen(dir);
	return strncmp(path, dir, length) == 0 && path[length] == '/' ? path + length + 1 : NULL;
}

bool file_key(char *key, const char *name) {
	char path[PATH_MAX], real_prefix[PATH_MAX];
	if (!absolute_path(path, NULL, name))
		return false;
	const char *rest = below(path, config.prefix);
	if (rest == NULL && realpath(config.prefix, real_prefix) != NULL) // as the working directory has no links
		rest = below(path, real_prefix);
	return rest != NULL ? format_path(key, "%s", rest) : format_path(key, OUTSIDE "%s", path);
}

static bool own_path(char *path, const char *key) {
	const char *outside = below(key, OUTSIDE);
	return outside != NULL ? format_path(path, "/%s", outside) : format_path(path, "%s/%s", config.prefix, key);
}

bool free_for_output(const char *key) {
	const char *taken = "@(ckpt-[0-9][0-9][0-9][0-9][0-9][0-9][0-9]+([0-9])?(.*)|ckpt-files-*|"
		"ckpt.@(lock|id|halt|probe|staging|policy|source|archive-of)|launch.json|@(history|launches)?(.old).jsonl)";
	return fnmatch(taken, key, FNM_EXTMATCH | FNM_PATHNAME | FNM_LEADING_DIR) != 0 || fail("%s: ckpt uses that name in SCR_PREFIX", key);
}

static bool create_directory(void) {
	// Each has a new name, because a node may remember an old directory of a network file system.
	if (!format_path(staging.dir, "%s/" STAGING "/XXXXXX", config.prefix) || !make_parents(staging.dir, false))
		return false;
	return mkdtemp(staging.dir) != NULL || fail("cannot create %s: %m", staging.dir);
}

bool staging_create(void) {
	if (share(job.rank != 0 || create_directory(), staging.dir, sizeof staging.dir))
		return true;
	staging.dir[0] = '\0';
	return false;
}

static bool remove_entry(const char *path) {
	remove(path); // A failure costs only room, until the next sweep.
	return true;
}

void staging_sweep(void) {
	char root[PATH_MAX];
	if (job.rank == 0 && format_path(root, "%s/" STAGING, config.prefix) && access(root, F_OK) == 0)
		walk(root, true, remove_entry);
}

void staging_remove(void) {
	char path[PATH_MAX];
	if (staging.dir[0] == '\0')
		return;
	MPI_Barrier(job.comm); // Others may still be reading the caller's files.
	EACH_KEY(key) {
		if (!staging.delivered && staged_path(path, key))
			unlink(path);
	}
	free(staging.keys);
	staging = (struct staging){0};
	MPI_Barrier(job.comm);
	staging_sweep();
}

bool staged_path(char *path, const char *key) { return format_path(path, "%s/%s", staging.dir, key); }

bool stage_file(char *path, const char *key) { return staged_path(path, key) && make_parents(path, false) && add_key(key); }

// claims has, on rank 0, the keys of all ranks in order.
static struct {
	char **keys;
	size_t count;
} claims;

static int by_text(const void *a, const void *b) { return strcmp(*(char *const *)a, *(char *const *)b); }

static int by_text_and_rank(const void *a, const void *b) {
	int order = by_text(a, b);
	return order != 0 ? order : *(char *const *)a < *(char *const *)b ? -1 : 1;
}

// adopt gives rank 0 a file that the program has written without routing it, beside one that it has.
static bool adopt(const char *path) {
	const char *key = below(path, staging.dir);
	return bsearch(&key, claims.keys, claims.count, sizeof key, by_text) != NULL || add_key(key);
}

// strike_repeats marks each key that an earlier one equals with a leading slash, which no key has.
static void strike_repeats(void) {
	for (size_t i = claims.count; i > 1; i--)
		if (strcmp(claims.keys[i - 1], claims.keys[i - 2]) == 0)
			claims.keys[i - 1][0] = '/';
}

static void drop_struck(void) {
	size_t kept = 0;
	for (size_t at = 0, size; at < staging.size; at += size) {
		size = strlen(staging.keys + at) + 1;
		if (staging.keys[at] != '/') {
			memmove(staging.keys + kept, staging.keys + at, size);
			kept += size;
		}
	}
	if ((staging.size = kept) == 0) { // An empty argz vector must be NULL.
		free(staging.keys);
		staging.keys = NULL;
	}
}

// assign leaves each file to the lowest rank that has routed it. It is collective.
static bool assign(void) {
	int size = staging.size, ranks = job.rank == 0 ? job.size : 0;
	long total = 0;
	MPI_Reduce(&(long){staging.size}, &total, 1, MPI_LONG, MPI_SUM, 0, job.comm);
	int *sizes = calloc(2 * ranks + 1, sizeof *sizes), *offsets = sizes + ranks;
	char *text = malloc(total + 1);
	bool ok = all((sizes != NULL && text != NULL && total <= INT_MAX) || fail("out of memory"));
	if (ok) {
		MPI_Gather(&size, 1, MPI_INT, sizes, 1, MPI_INT, 0, job.comm);
		for (int i = 1; i < ranks; i++)
			offsets[i] = offsets[i - 1] + sizes[i - 1];
		MPI_Gatherv(staging.keys, size, MPI_CHAR, text, sizes, offsets, MPI_CHAR, 0, job.comm);
		claims.count = argz_count(text, total);
		claims.keys = calloc(claims.count + 1, sizeof *claims.keys);
		ok = claims.keys != NULL || fail("out of memory");
		if (ok && job.rank == 0) {
			argz_extract(text, total, claims.keys);
			qsort(claims.keys, claims.count, sizeof *claims.keys, by_text_and_rank);
			ok = walk(staging.dir, false, adopt);
			strike_repeats();
		}
		MPI_Scatterv(text, sizes, offsets, MPI_CHAR, staging.keys, size, MPI_CHAR, 0, job.comm);
		drop_struck();
		free(claims.keys);
	}
	free(text);
	free(sizes);
	return all(ok);
}

static bool check_files(bool durable) {
	char path[PATH_MAX];
	struct stat info;
	EACH_KEY(key) {
		if (!staged_path(path, key))
			return false;
		if (stat(path, &info) != 0)
			return fail("%s was routed, but not written: %m", key);
		if (!S_ISREG(info.st_mode))
			return fail("%s is not a regular file", key);
		if (durable && !sync_path(path))
			return false;
	}
	return true;
}

bool staging_seal(bool durable) {
	// Each node that has written to a file must sync it. Rank 0 checks again for those that it adopts.
	return all(check_files(durable)) && assign() && all(job.rank != 0 || check_files(durable));
}

bool staging_deliver(void) {
	char from[PATH_MAX], to[PATH_MAX];
	EACH_KEY(key) {
		if (!staged_path(from, key) || !own_path(to, key) || !free_for_output(key) || !move_file(from, to))
			return false;
	}
	staging.delivered = true;
	return true;
}

bool staging_to_store(struct store *s) {
	char from[PATH_MAX];
	EACH_KEY(key) {
		const char *to = store_path(s, key);
		if (to == NULL || !(staging.delivered ? own_path : staged_path)(from, key) || !clone_file(from, to))
			return false;
	}
	return true;
}

bool staging_from_store(struct store *s) {
	char to[PATH_MAX];
	ckpt_file file;
	for (int i = 0; ckpt_file_at(s->handle, i, &file) == CKPT_OK; i++)
		if (!stage_file(to, file.name) || !clone_file(file.path, to))
			return false;
	return true;
}
