// Doom kills a rank at one of its MPI calls. It is idle until the rank sets
// DOOM to "PREFIX N MICROSECONDS": the rank then dies that long after it has entered
// the Nth call whose name starts with the prefix.
//
// A rank that sets LINGER is slow to finish its new communicators, and exits if
// one is revoked by then. Open MPI itself crashes on that, but only now and then.
#include <mpi.h>
#include <mpi-ext.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *die(void *microseconds) {
	if (microseconds != NULL)
		usleep((uintptr_t)microseconds);
	kill(getpid(), SIGKILL);
	return NULL;
}

static void count(const char *call) {
	static _Atomic int calls, made;
	int has_just_made = made;
	made = strstr(call, "_dup") != NULL || strstr(call, "_split") != NULL;
	const char *doom = getenv("DOOM");
	char prefix[32];
	int nth;
	unsigned microseconds;
	if (doom == NULL || sscanf(doom, "%31s %d %u", prefix, &nth, &microseconds) != 3)
		return;
	if (strncmp(call, prefix, strlen(prefix)) != 0 || ++calls != nth)
		return;
	fprintf(stderr, "doom: %s\n", call);
	if (has_just_made && microseconds == 0)
		usleep(100000); // the others must finish too: see crashesInMaking
	pthread_t killer;
	if (microseconds == 0 || pthread_create(&killer, NULL, die, (void *)(uintptr_t)microseconds) != 0)
		die(NULL);
}

static int linger(int err, MPI_Comm parent, MPI_Comm *made) {
	for (int ms = 0; ms < 400 && err == MPI_SUCCESS && getenv("LINGER") != NULL; ms++) {
		int found, revoked;
		PMPI_Iprobe(MPI_ANY_SOURCE, 0, parent, &found, MPI_STATUS_IGNORE); // for progress
		PMPI_Iprobe(MPI_ANY_SOURCE, 0, *made, &found, MPI_STATUS_IGNORE);
		PMPIX_Comm_is_revoked(*made, &revoked);
		if (revoked) {
			fputs("doom: a communicator was revoked while it was being made\n", stderr);
			_exit(1);
		}
		usleep(1000);
	}
	return err;
}

#define DOOMED(call, parameters, ...) \
	int call parameters { \
		count(#call); \
		return P##call(__VA_ARGS__); \
	}

#define MAKER(call, parameters, ...) \
	int call parameters { \
		count(#call); \
		return linger(P##call(__VA_ARGS__), c, out); \
	}

MAKER(MPI_Comm_dup, (MPI_Comm c, MPI_Comm *out), c, out)
MAKER(MPI_Comm_split, (MPI_Comm c, int color, int key, MPI_Comm *out), c, color, key, out)
MAKER(MPI_Comm_split_type, (MPI_Comm c, int type, int key, MPI_Info info, MPI_Comm *out), c, type, key, info, out)
DOOMED(MPI_Comm_free, (MPI_Comm *c), c)
DOOMED(MPI_Ibarrier, (MPI_Comm c, MPI_Request *r), c, r)
DOOMED(MPI_Ibcast, (void *b, int n, MPI_Datatype t, int root, MPI_Comm c, MPI_Request *r), b, n, t, root, c, r)
DOOMED(MPI_Iallreduce, (const void *a, void *b, int n, MPI_Datatype t, MPI_Op op, MPI_Comm c, MPI_Request *r), a, b, n, t, op, c, r)
DOOMED(MPI_Iexscan, (const void *a, void *b, int n, MPI_Datatype t, MPI_Op op, MPI_Comm c, MPI_Request *r), a, b, n, t, op, c, r)
DOOMED(MPI_Issend, (const void *b, int n, MPI_Datatype t, int to, int tag, MPI_Comm c, MPI_Request *r), b, n, t, to, tag, c, r)
DOOMED(MPI_Irecv, (void *b, int n, MPI_Datatype t, int from, int tag, MPI_Comm c, MPI_Request *r), b, n, t, from, tag, c, r)
