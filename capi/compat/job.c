// This file has the ranks' agreements and their messages.
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "compat.h"

struct job job;

static bool mpi_running(void) {
	int initialized, finalized;
	MPI_Initialized(&initialized);
	MPI_Finalized(&finalized);
	return initialized && !finalized;
}

bool job_begin(MPI_Comm comm) {
	int inter = 0;
	if (!mpi_running())
		return fail_all("MPI is not running; call MPI_Init first");
	if (job.size > 0)
		return fail_all("the library is initialized already");
	if (comm == MPI_COMM_NULL || MPI_Comm_test_inter(comm, &inter) != MPI_SUCCESS || inter)
		return fail_all("the communicator is null, or not an intracommunicator");
	if (MPI_Comm_dup(comm, &job.comm) != MPI_SUCCESS)
		return fail_all("cannot duplicate the communicator");
	MPI_Comm_rank(job.comm, &job.rank);
	MPI_Comm_size(job.comm, &job.size);
	return true;
}

void job_end(void) {
	MPI_Comm_free(&job.comm);
	job.size = 0;
}

bool job_running(const char *call) {
	if (job.size == 0)
		return fail_all("%s: the library is not initialized", call);
	return mpi_running() || fail_all("%s: MPI has been finalized", call);
}

bool all(bool ok) {
	int every = ok;
	return MPI_Allreduce(MPI_IN_PLACE, &every, 1, MPI_INT, MPI_MIN, job.comm) == MPI_SUCCESS && every;
}

bool all_same(const char *name, int number) {
	struct {
		int number;
		char name[NAME_SIZE];
	} first = {.number = number};
	snprintf(first.name, sizeof first.name, "%s", name);
	MPI_Bcast(&first, sizeof first, MPI_BYTE, 0, job.comm);
	return all(first.number == number && strcmp(first.name, name) == 0);
}

bool share(bool ok, void *bytes, int size) {
	return all(ok) && MPI_Bcast(bytes, size, MPI_BYTE, 0, job.comm) == MPI_SUCCESS;
}

// say prints a line in one piece, so that those of several ranks do not mix.
static void say(const char *label, const char *format, va_list args) {
	char text[2 * PATH_MAX];
	vsnprintf(text, sizeof text, format, args);
	fprintf(stderr, "%s: %s%s\n", library, label, text);
}

#define SAY(label) \
	do { \
		va_list args; \
		va_start(args, format); \
		say(label, format, args); \
		va_end(args); \
	} while (0)

bool fail(const char *format, ...) {
	char label[32];
	snprintf(label, sizeof label, "error on rank %d: ", job.rank);
	SAY(label);
	return false;
}

bool fail_all(const char *format, ...) {
	if (job.rank == 0)
		SAY("error: ");
	return false;
}

void warn(const char *format, ...) {
	if (job.rank == 0)
		SAY("warning: ");
}
