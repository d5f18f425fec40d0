// This file has VeloC's checkpoints and restarts. Each name is a store in the persistent directory.
#include <stdio.h>
#include <stdlib.h>

#include "layer.h"

const char library[] = "ckpt-veloc";

// An open store holds memory and communicators, and a program may use any number of names.
enum { MAX_OPEN = 4 };

// A series is the checkpoints of one name.
struct series {
	struct series *next; // which was used less recently
	char name[NAME_MAX + 1];
	struct store store;
	bool flushing;  // A flush may be under way.
	double flushed; // when the last one was, in seconds
	int rejected;   // the version whose restart has failed last, or -1
};

enum phase { BETWEEN, WRITING, READING };

static struct state {
	struct series *series; // the one in use, and then all others
	char suffix[16];       // of the stores of VELOC_Init_single
	enum phase phase;
	bool failed;     // The caller has failed to save a region, or its last recovery has failed.
	int least, most; // the versions that a search wants
} veloc;

static const struct selection everything = {VELOC_CKPT_ALL, NULL, 0};

static int result(bool ok) { return ok ? VELOC_SUCCESS : VELOC_FAILURE; }

static bool during(enum phase phase, const char *call) {
	const char *const when[] = {"outside a checkpoint and a restart", "before VELOC_Checkpoint_end", "before VELOC_Restart_end"};
	return job_running(call) && (veloc.phase == phase || fail("%s cannot be called %s", call, when[veloc.phase]));
}

int VELOC_Init(MPI_Comm comm, const char *cfg_file) {
	if (!job_begin(comm))
		return VELOC_FAILURE;
	veloc = (struct state){0};
	if (configure(cfg_file))
		return VELOC_SUCCESS;
	job_end();
	return VELOC_FAILURE;
}

int VELOC_Init_single(unsigned int id, const char *cfg_file) {
	if (VELOC_Init(MPI_COMM_SELF, cfg_file) != VELOC_SUCCESS)
		return VELOC_FAILURE;
	sprintf(veloc.suffix, "@%u", id);
	config.options.redundancy[0] = '\0'; // One process has no other node.
	return VELOC_SUCCESS;
}

int VELOC_Finalize(int drain) {
	(void)drain; // No process stays behind that could finish a flush.
	if (!job_running(__func__))
		return VELOC_FAILURE;
	bool ok = during(BETWEEN, __func__);
	while (veloc.series != NULL) {
		struct series *s = veloc.series;
		ok = store_close(&s->store) && ok;
		veloc.series = s->next;
		free(s);
	}
	forget_regions();
	job_end();
	return result(ok);
}

// take removes a series from the list, or makes a new one.
static struct series *take(const char *name) {
	struct series *s;
	for (struct series **link = &veloc.series; (s = *link) != NULL; link = &s->next) {
		if (strcmp(s->name, name) == 0) {
			*link = s->next;
			return s;
		}
	}
	s = calloc(1, sizeof *s);
	if (!all((s != NULL || fail("out of memory")) && format_path(s->store.dir, "%s/%s%s", config.persistent, name, veloc.suffix))) {
		free(s);
		return NULL;
	}
	strcpy(s->name, name);
	s->store.options = &config.options;
	s->flushed = MPI_Wtime();
	s->rejected = -1;
	return s;
}

// use checks the arguments of a call, and puts the named series first, with its store open. It is collective.
static bool use(const char *call, const char *name, int version) {
	if (!during(BETWEEN, call))
		return false;
	if (!all(name != NULL && strlen(name) <= NAME_MAX && name[strspn(name, ".")] != '\0' && strchr(name, '/') == NULL))
		return fail_all("%s: the name must be fit for a directory: not NULL, empty or too long, and without a slash", call);
	if (!all_same(name, version))
		return fail_all("%s: the ranks pass different names or versions", call);
	if (version < 0)
		return fail_all("%s: the version %d is negative", call, version);
	struct series *first = take(name);
	if (first == NULL)
		return false;
	first->next = veloc.series;
	veloc.series = first;
	struct series *idle = first;
	for (int i = 0; i < MAX_OPEN && idle != NULL; i++)
		idle = idle->next;
	bool closed = idle == NULL || store_close(&idle->store);
	return store_open(&first->store) && closed;
}

// ---- Checkpoints ----

int VELOC_Checkpoint_begin(const char *name, int version) {
	if (!use(__func__, name, version) || !store_begin(&veloc.series->store, version))
		return VELOC_FAILURE;
	veloc.phase = WRITING;
	veloc.failed = false;
	return VELOC_SUCCESS;
}

int VELOC_Checkpoint_selective(int mode, const int *ids, int id_count) {
	if (!during(WRITING, __func__))
		return VELOC_FAILURE;
	bool ok = save_regions(&veloc.series->store, (struct selection){mode, ids, id_count});
	veloc.failed |= !ok;
	return result(ok);
}

int VELOC_Checkpoint_mem(void) { return VELOC_Checkpoint_selective(VELOC_CKPT_ALL, NULL, 0); }

static bool end_checkpoint(bool valid, bool (*rewrite)(void)) {
	struct series *s = veloc.series;
	veloc.phase = BETWEEN;
	if (!store_end(&s->store, valid, rewrite, NULL, 0))
		return false;
	s->rejected = -1;
	s->flushing = config.flush_seconds == 0 && !config.sync;
	if (s->flushing || config.flush_seconds < 0 || !all(MPI_Wtime() - s->flushed >= config.flush_seconds))
		return true;
	s->flushed = MPI_Wtime();
	return store_flush(&s->store);
}

int VELOC_Checkpoint_end(int success) { return result(during(WRITING, __func__) && end_checkpoint(success && !veloc.failed, NULL)); }

int VELOC_Checkpoint_wait(void) {
	if (!job_running(__func__))
		return VELOC_FAILURE;
	bool ok = true;
	// A flush would cancel the checkpoint or restart that has begun.
	for (struct series *s = veloc.phase == BETWEEN ? veloc.series : veloc.series->next; s != NULL; s = s->next) {
		if (s->flushing && s->store.handle != NULL)
			ok = store_flush(&s->store) && ok;
		s->flushing = false;
	}
	return result(ok);
}

int VELOC_Checkpoint_finished(void) { return VELOC_Checkpoint_wait(); }

static bool save_everything(void) { return save_regions(&veloc.series->store, everything); }

int VELOC_Checkpoint(const char *name, int version) {
	if (!during(BETWEEN, __func__))
		return VELOC_FAILURE;
	if (all(!have_regions()))
		return result(fail_all("%s: no rank has protected a region", __func__));
	bool flushed = VELOC_Checkpoint_wait() == VELOC_SUCCESS; // Its failure is no reason not to save.
	return result(VELOC_Checkpoint_begin(name, version) == VELOC_SUCCESS && end_checkpoint(save_everything(), save_everything) && flushed);
}

// ---- Restarts ----

static int wanted(struct store *s) { return s->offer.step >= veloc.least && s->offer.step <= veloc.most ? CKPT_OK : CKPT_ERR_SKIP; }

// The offer stays open, so that a restart from the version that a test has found reads nothing twice.
static enum search search(int least, int most) {
	veloc.least = least, veloc.most = most;
	store_rest(&veloc.series->store);
	return store_find(&veloc.series->store, wanted);
}

int VELOC_Restart_test(const char *name, int max_version) {
	if (!use(__func__, name, max_version))
		return VELOC_FAILURE;
	// VeloC's guide says that the limit is exclusive, and its library has it inclusive. Programs
	// that fall back from a version by either rule get the one before.
	int most = max_version == 0 ? INT_MAX : max_version - (max_version == veloc.series->rejected);
	return search(0, most) == FOUND ? (int)veloc.series->store.offer.step : VELOC_FAILURE;
}

int VELOC_Restart_begin(const char *name, int version) {
	if (!use(__func__, name, version))
		return VELOC_FAILURE;
	struct store *s = &veloc.series->store;
	enum search found = s->restore == OFFERED && s->offer.step == version ? FOUND : search(version, version);
	if (found == ABSENT)
		fail_all("%s has no version %d", s->dir, version);
	if (found != FOUND)
		return VELOC_FAILURE;
	veloc.phase = READING;
	veloc.failed = false;
	return VELOC_SUCCESS;
}

int VELOC_Recover_selective(int mode, const int *ids, int id_count) {
	if (!during(READING, __func__))
		return VELOC_FAILURE;
	veloc.failed = !recover_regions(&veloc.series->store, (struct selection){mode, ids, id_count});
	return result(!veloc.failed);
}

int VELOC_Recover_mem(void) { return VELOC_Recover_selective(VELOC_RECOVER_ALL, NULL, 0); }

int VELOC_Recover_size(int id) {
	int64_t size = during(READING, __func__) ? saved_size(&veloc.series->store, id) : -1;
	return size <= INT_MAX ? (int)size : result(fail("the %lld bytes of region %d do not fit in an int", (long long)size, id));
}

int VELOC_Restart_end(int success) {
	if (!during(READING, __func__))
		return VELOC_FAILURE;
	struct series *s = veloc.series;
	veloc.phase = BETWEEN;
	bool recovered = all(!veloc.failed);
	if (!recovered)
		store_doubt(&s->store, BLOCKED); // The checkpoint is intact, so it is this job that does not fit.
	bool ok = store_conclude(&s->store, success && recovered);
	s->rejected = ok ? -1 : (int)s->store.offer.step;
	return result(ok || fail_all("the restart from version %d of %s has not succeeded on every rank", s->rejected, s->name));
}

int VELOC_Restart(const char *name, int version) {
	if (VELOC_Restart_begin(name, version) != VELOC_SUCCESS)
		return VELOC_FAILURE;
	return VELOC_Restart_end(VELOC_Recover_mem() == VELOC_SUCCESS);
}

// ---- Files ----

#define FILES "files/"

// only_file returns the path of the caller's restored file if it has just one, and otherwise NULL.
static const char *only_file(struct store *s) {
	const char *path = NULL;
	ckpt_file file;
	for (int i = 0; ckpt_file_at(s->handle, i, &file) == CKPT_OK; i++) {
		if (strncmp(file.name, FILES, strlen(FILES)) != 0)
			continue;
		if (path != NULL)
			return NULL;
		path = file.path;
	}
	return path;
}

static bool route(const char *original, char *routed) {
	char clean[PATH_MAX], name[PATH_MAX];
	if (original == NULL || routed == NULL)
		return fail("VELOC_Route_file: the name or the buffer is NULL");
	if (job.size == 0 || veloc.phase == BETWEEN)
		return fail("VELOC_Route_file belongs between the begin and the end of a checkpoint or a restart");
	if (!absolute_path(clean, "", original) || !format_path(name, FILES "%s", clean[1] != '\0' ? clean + 1 : "unnamed"))
		return false;
	// VeloC has one file for each rank and version, so programs get away with another name at a restart.
	const char *path = veloc.phase == READING ? only_file(&veloc.series->store) : NULL;
	if (path == NULL)
		path = store_path(&veloc.series->store, name);
	return path != NULL && give_path(routed, path);
}

int VELOC_Route_file(const char *original, char *routed) {
	bool ok = route(original, routed);
	if (!ok && routed != NULL)
		routed[0] = '\0'; // A program that ignores the failure then fails to open the file.
	return result(ok);
}

int VELOC_Cleanup(const char *name) {
	return result(fail_all("VELOC_Cleanup(%s): ckpt does not support this call; max_versions limits the checkpoints that are kept",
	                       name != NULL ? name : "NULL"));
}
