// This file has the calls of scr.h, except those that configure. The prefix directory is the store.
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "layer.h"

const char library[] = "ckpt-scr";

enum phase { BETWEEN, WRITING, READING };

static struct state {
	struct store store;
	enum phase phase;
	bool refused; // The phase has failed to start. It lasts anyway, for programs that do not notice.

	char name[SCR_MAX_FILENAME]; // of the dataset, or of the offered checkpoint
	bool checkpoint, output, staged;
	int64_t number; // of the last checkpoint, which is its step

	enum search restart; // FOUND while there may be a checkpoint to offer
	double rejected;     // the time of the last checkpoint that the program found invalid, or 0
	bool passing;        // The search has yet to get past that one.

	long asked;          // calls of SCR_Need_checkpoint
	long timed;          // checkpoints of this job
	double cost;         // of them all, in seconds
	double began, ended; // the times of the last one
	double polled;       // the time of the last ckpt_due
	int stop;            // a CKPT_STOP_ reason
	bool declined;       // SCR_Need_checkpoint has just said no.
} scr;

static int result(bool ok) { return ok ? SCR_SUCCESS : SCR_FAILURE; }

static bool during(enum phase phase, const char *call) {
	const char *const when[] = {"outside a dataset and a restart", "before SCR_Complete_output", "before SCR_Complete_restart"};
	if (config.disabled || !job_running(call))
		return false;
	return scr.phase == phase || fail_all("%s cannot be called %s", call, when[scr.phase]);
}

static ckpt_var name_var(void) { return ckpt_string("scr.name", scr.name, sizeof scr.name); }

int SCR_Init(void) {
	if (!job_begin(MPI_COMM_WORLD))
		return SCR_FAILURE;
	scr = (struct state){.store.options = &config.options};
	bool ok = configure() && (!config.disabled || fail_all("SCR_ENABLE is 0, so nothing is saved or restored"));
	strcpy(scr.store.dir, config.prefix);
	if (!ok || !store_open(&scr.store)) {
		job_end();
		return SCR_FAILURE;
	}
	staging_sweep();
	scr.restart = config.restarts ? FOUND : ABSENT;
	scr.ended = scr.polled = MPI_Wtime();
	return SCR_SUCCESS;
}

int SCR_Finalize(void) {
	if (config.disabled || !job_running(__func__))
		return SCR_FAILURE;
	bool ok = during(BETWEEN, __func__);
	staging_remove();
	ok = store_close(&scr.store) && ok;
	job_end();
	return result(ok);
}

char *SCR_Get_version(void) { return SCR_VERSION; }

// ---- When to save and stop ----

// The ranks of ckpt_due vote at least every 32 calls, and learn the result in the next. Programs may
// ask only once an hour, so after a pause the layer calls it until a new vote must have been counted.
enum { CALLS_FOR_A_VOTE = 2 * 32 };
static const double PAUSE = 0.1;

static bool checkpoint_due(double now) {
	double since = now - scr.ended, cost = scr.timed > 0 ? scr.cost / scr.timed : 0;
	return (config.interval == 0 && config.seconds == 0 && config.overhead == 0) ||
	       (config.interval > 0 && scr.asked % config.interval == 0) || (config.seconds > 0 && since >= config.seconds) ||
	       (config.overhead > 0 && 100 * cost <= config.overhead * (since + cost));
}

// consult updates scr.stop, and sets *due by rank 0's clock. It is collective.
static bool consult(bool *due) {
	double now = MPI_Wtime();
	struct {
		bool due, late, paused;
	} first = {checkpoint_due(now), config.halt_time > 0 && time(NULL) >= config.halt_time, now - scr.polled > PAUSE};
	MPI_Bcast(&first, sizeof first, MPI_BYTE, 0, job.comm);
	*due = first.due;
	if (scr.stop == 0 && first.late)
		scr.stop = CKPT_STOP_DEADLINE;
	store_rest(&scr.store);
	for (int i = first.paused ? CALLS_FOR_A_VOTE : 1; i > 0 && scr.stop == 0; i--)
		if (ckpt_due(scr.store.handle, scr.number, NULL, &scr.stop) != CKPT_OK)
			return fail_all("%s", ckpt_error());
	scr.polled = MPI_Wtime();
	return true;
}

static int answer(const char *call, bool ok, int *flag, bool yes) {
	if (flag != NULL)
		*flag = ok && yes;
	return result(ok && (flag != NULL || fail("%s: the pointer to the flag is NULL", call)));
}

int SCR_Need_checkpoint(int *flag) {
	bool due = false;
	scr.asked++;
	bool ok = during(BETWEEN, __func__) && consult(&due);
	scr.declined = !due && scr.stop == 0;
	return answer(__func__, ok, flag, !scr.declined);
}

int SCR_Should_exit(int *flag) {
	// News that came between the two calls would end the job without a last checkpoint.
	bool due, ok = during(BETWEEN, __func__) && (scr.declined || consult(&due));
	scr.declined = false;
	int status = answer(__func__, ok, flag, scr.stop != 0);
	// Programs may now exit without SCR_Finalize, as SCR's guide once taught.
	return ok && scr.stop != 0 && !store_flush(&scr.store) ? SCR_FAILURE : status;
}

// ---- Datasets ----

static bool start_dataset(const char *name, int flags) {
	if (!all(strlen(name) < SCR_MAX_FILENAME))
		return fail_all("SCR_Start_output: the name is too long");
	if (!all_same(name, flags))
		return fail_all("SCR_Start_output: the ranks pass different names or flags");
	if (flags & ~(SCR_FLAG_CHECKPOINT | SCR_FLAG_OUTPUT))
		return fail_all("SCR_Start_output: %d is no combination of SCR_FLAG_CHECKPOINT and SCR_FLAG_OUTPUT", flags);
	store_rest(&scr.store);
	strcpy(scr.name, name);
	if (name[0] == '\0')
		sprintf(scr.name, "scr.dataset.%lld", (long long)scr.number + 1);
	scr.checkpoint = flags & SCR_FLAG_CHECKPOINT;
	scr.output = flags != SCR_FLAG_CHECKPOINT || config.always_output;
	scr.staged = scr.output || config.shared_writes;
	scr.began = MPI_Wtime();
	scr.declined = false;
	if (scr.staged && !staging_create())
		return false;
	return !scr.checkpoint || store_begin(&scr.store, scr.number + 1);
}

int SCR_Start_output(const char *name, int flags) {
	if (!during(BETWEEN, __func__))
		return SCR_FAILURE;
	scr.phase = WRITING;
	scr.refused = !start_dataset(name != NULL ? name : "", flags);
	return result(!scr.refused);
}

static bool copy_staged(void) { return staging_to_store(&scr.store); }

// The output files arrive before the checkpoint is committed, or a restart could skip them.
static bool complete_dataset(bool valid) {
	bool ok = all(valid) || fail_all("the dataset %s is not valid on every rank", scr.name);
	ok = ok && (!scr.staged || staging_seal(scr.output)) && (!scr.output || all(staging_deliver()));
	if (!scr.checkpoint)
		return ok;
	ckpt_var name = name_var();
	bool copies = ok && scr.staged;
	if (!store_end(&scr.store, copies ? copy_staged() : ok, copies ? copy_staged : NULL, &name, 1))
		return false;
	scr.number++;
	scr.restart = ABSENT;
	if (scr.output || scr.stop != 0 || (config.flush_every > 0 && scr.number % config.flush_every == 0))
		ok = store_flush(&scr.store);
	scr.ended = MPI_Wtime();
	scr.cost += scr.ended - scr.began;
	scr.timed++;
	return ok;
}

int SCR_Complete_output(int valid) {
	if (!during(WRITING, __func__))
		return SCR_FAILURE;
	bool ok = !scr.refused && complete_dataset(valid);
	staging_remove();
	scr.phase = BETWEEN;
	return result(ok);
}

int SCR_Start_checkpoint(void) { return SCR_Start_output(NULL, SCR_FLAG_CHECKPOINT); }

int SCR_Complete_checkpoint(int valid) { return SCR_Complete_output(valid); }

// ---- Restarts ----

static int wanted(struct store *s) {
	if (scr.passing) {
		scr.passing = s->offer.time != scr.rejected;
		return CKPT_ERR_SKIP;
	}
	ckpt_var name = name_var();
	int status = ckpt_read(s->handle, &name, 1);
	bool other = config.current[0] != '\0' && scr.rejected == 0 && strcmp(scr.name, config.current) != 0;
	return status == CKPT_OK && other ? CKPT_ERR_SKIP : status;
}

// offer finds the checkpoint to restart from, unless that is at hand. It is collective.
static enum search offer(char *name) {
	if (scr.restart == FOUND && scr.store.restore != OFFERED) {
		scr.passing = scr.store.restore == IDLE && scr.rejected != 0; // Another call has ended the last search.
		scr.restart = store_find(&scr.store, wanted);
		if (scr.restart == ABSENT && config.current[0] != '\0' && scr.rejected == 0) {
			fail_all("SCR_CURRENT: there is no checkpoint %s in %s", config.current, config.prefix);
			store_doubt(&scr.store, BLOCKED);
			scr.restart = FAILED;
		}
	}
	if (scr.restart == FOUND && name != NULL)
		strcpy(name, scr.name);
	return scr.restart;
}

int SCR_Have_restart(int *flag, char *name) {
	enum search found = during(BETWEEN, __func__) ? offer(name) : FAILED;
	return answer(__func__, found != FAILED, flag, found == FOUND);
}

int SCR_Start_restart(char *name) {
	if (!during(BETWEEN, __func__))
		return SCR_FAILURE;
	if (offer(name) != FOUND)
		return result(fail_all("SCR_Start_restart: there is no checkpoint to restart from"));
	scr.phase = READING;
	scr.staged = config.shared_reads;
	scr.refused = scr.staged && !(staging_create() && all(staging_from_store(&scr.store)));
	return result(!scr.refused);
}

int SCR_Complete_restart(int valid) {
	if (!during(READING, __func__))
		return SCR_FAILURE;
	staging_remove();
	scr.phase = BETWEEN;
	if (scr.refused) { // That is no fault of the checkpoint, so an older one is not the answer.
		store_rest(&scr.store);
		store_doubt(&scr.store, BLOCKED);
		scr.restart = FAILED;
		return SCR_FAILURE;
	}
	bool ok = store_conclude(&scr.store, valid);
	if (ok)
		scr.number = scr.store.offer.step;
	else
		fail_all("the restart from %s is not valid on every rank", scr.name);
	scr.rejected = scr.store.offer.time;
	scr.restart = scr.store.restore == REJECTED ? FOUND : ok || scr.store.standing != BLOCKED ? ABSENT : FAILED;
	scr.ended = MPI_Wtime();
	return result(ok);
}

// ---- Files ----

static bool route_new(char *path, const char *key) {
	if (scr.staged)
		return (!scr.output || free_for_output(key)) && stage_file(path, key);
	const char *private = store_path(&scr.store, key);
	return private != NULL && format_path(path, "%s", private);
}

static bool restored_path(char *path, const char *key) {
	const char *private;
	if (scr.staged)
		return staged_path(path, key) && access(path, R_OK) == 0;
	return ckpt_path(scr.store.handle, key, &private) == CKPT_OK && format_path(path, "%s", private);
}

static bool route_restored(char *path, const char *key, const char *name) {
	if (restored_path(path, key))
		return true;
	const char *match = NULL;
	ckpt_file file;
	for (int i = 0; ckpt_file_at(scr.store.handle, i, &file) == CKPT_OK; i++) {
		if (strcmp(basename(file.name), name) != 0)
			continue;
		if (match != NULL)
			return fail("SCR_Route_file: %s could be %s or %s", name, match, file.name);
		match = file.name;
	}
	return (match != NULL && restored_path(path, match)) ||
	       fail("SCR_Route_file: the checkpoint %s has no file %s%s", scr.name, name,
	            scr.staged ? "" : " of this rank; to read another rank's, set SCR_GLOBAL_RESTART=1");
}

int SCR_Route_file(const char *name, char *file) {
	char key[PATH_MAX], path[PATH_MAX];
	bool ok;
	if (name == NULL || name[0] == '\0' || file == NULL)
		ok = fail("SCR_Route_file: the name is empty or NULL, or the buffer is NULL");
	else if (job.size == 0 || scr.phase == BETWEEN)
		ok = give_path(file, name);
	else
		ok = !scr.refused && file_key(key, name) && (scr.phase == WRITING ? route_new(path, key) : route_restored(path, key, name)) &&
		     give_path(file, path);
	if (!ok && file != NULL)
		file[0] = '\0'; // A program that ignores the failure then fails to open the file.
	return result(ok);
}

// ---- What ckpt lacks ----

static int lacking(const char *call, const char *name, const char *advice) {
	return result(fail_all("%s(%s): ckpt does not support this call; %s", call, name != NULL ? name : "NULL", advice));
}

int SCR_Current(const char *name) { return lacking(__func__, name, "the setting SCR_CURRENT chooses a checkpoint"); }

int SCR_Delete(const char *name) { return lacking(__func__, name, "SCR_PREFIX_SIZE limits the checkpoints that are kept"); }

int SCR_Drop(const char *name) { return lacking(__func__, name, "SCR_PREFIX_SIZE limits the checkpoints that are kept"); }
