// The tap sits between a program and MPI. It counts the buffers whose release an
// RDMA registration cache would miss, and can flip a bit of what a rank receives.
//
// A buffer is safe only if it lies in a live mapping whose address libc's mmap
// chose. Go picks the addresses of its heap and stacks itself, and its syscall
// package bypasses libc, so none of those qualify.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum kind { MESSAGE, BROADCAST, REDUCTION };

// The test reads and writes the panel through a memfd. The Go type panel describes the fields.
static struct panel {
	int64_t buffers, unsafe, largest, from_ring;
	int64_t received[3]; // transfers of each kind that could have been damaged
	int64_t kind, countdown, bit, flipped;
} *panel;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int64_t least = 1; // smaller buffers are not judged
static const char *first_unsafe = "none";

enum { MAX_MAPPINGS = 4096 };
static struct mapping {
	uintptr_t start, end;
	int ring; // libc has only reserved the addresses, and the library maps a ring buffer there itself
} mappings[MAX_MAPPINGS];
static int live;

static struct mapping *mapping_of(uintptr_t start, uintptr_t end) {
	for (int i = 0; i < live; i++)
		if (mappings[i].start <= start && end <= mappings[i].end)
			return &mappings[i];
	return NULL;
}

void *mmap(void *hint, size_t length, int protection, int flags, int fd, off_t offset) {
	void *p = mmap64(hint, length, protection, flags, fd, offset);
	if (p == MAP_FAILED)
		return p;
	uintptr_t start = (uintptr_t)p;
	pthread_mutex_lock(&lock);
	if (hint == NULL && live < MAX_MAPPINGS)
		mappings[live++] = (struct mapping){start, start + length, 0};
	struct mapping *m = mapping_of(start, start + length);
	if (m != NULL)
		m->ring = protection == PROT_NONE;
	pthread_mutex_unlock(&lock);
	return p;
}

int munmap(void *p, size_t length) {
	pthread_mutex_lock(&lock);
	for (int i = live - 1; i >= 0; i--)
		if (mappings[i].start < (uintptr_t)p + length && (uintptr_t)p < mappings[i].end)
			mappings[i] = mappings[--live];
	pthread_mutex_unlock(&lock);
	int (*next)(void *, size_t) = dlsym(RTLD_NEXT, "munmap");
	return next(p, length);
}

static int64_t bytes(int64_t count, MPI_Datatype type) {
	int size = 0;
	if (count > 0)
		PMPI_Type_size(type, &size);
	return count * size;
}

static void judge(const char *call, const void *buffer, int64_t count, MPI_Datatype type) {
	int64_t n = buffer == MPI_IN_PLACE ? 0 : bytes(count, type);
	if (n < least)
		return;
	pthread_mutex_lock(&lock);
	struct mapping *m = mapping_of((uintptr_t)buffer, (uintptr_t)buffer + n);
	panel->buffers++;
	if (n > panel->largest)
		panel->largest = n;
	if (m == NULL && panel->unsafe++ == 0)
		first_unsafe = call;
	if (m != NULL && m->ring)
		panel->from_ring++;
	pthread_mutex_unlock(&lock);
}

// The byte to damage once its request is complete.
static struct {
	MPI_Request request;
	unsigned char *byte;
} doomed;

static void flip(unsigned char *byte) {
	*byte ^= 1 << panel->bit % 8;
	panel->flipped++;
}

// aim counts down, and returns the byte to damage if it is this buffer's turn.
static unsigned char *aim(enum kind kind, void *buffer, int64_t n) {
	pthread_mutex_lock(&lock);
	panel->received[kind] += n > 0;
	int hit = n > 0 && panel->kind == kind && panel->countdown > 0 && --panel->countdown == 0;
	pthread_mutex_unlock(&lock);
	return hit ? (unsigned char *)buffer + panel->bit / 8 % n : NULL;
}

static int doom(unsigned char *byte, int err, MPI_Request *request) {
	if (byte != NULL && err == MPI_SUCCESS) {
		pthread_mutex_lock(&lock);
		doomed.request = *request;
		doomed.byte = byte;
		pthread_mutex_unlock(&lock);
	}
	return err;
}

int MPI_Test(MPI_Request *request, int *done, MPI_Status *status) {
	pthread_mutex_lock(&lock);
	unsigned char *byte = doomed.request == *request ? doomed.byte : NULL;
	pthread_mutex_unlock(&lock);
	int err = PMPI_Test(request, done, status);
	if (byte != NULL && *done) {
		pthread_mutex_lock(&lock);
		flip(byte);
		doomed.byte = NULL;
		pthread_mutex_unlock(&lock);
	}
	return err;
}

int MPI_Isend(const void *out, int n, MPI_Datatype type, int to, int tag, MPI_Comm comm, MPI_Request *request) {
	judge(__func__, out, n, type);
	return PMPI_Isend(out, n, type, to, tag, comm, request);
}

int MPI_Issend(const void *out, int n, MPI_Datatype type, int to, int tag, MPI_Comm comm, MPI_Request *request) {
	judge(__func__, out, n, type);
	return PMPI_Issend(out, n, type, to, tag, comm, request);
}

int MPI_Irecv(void *in, int n, MPI_Datatype type, int from, int tag, MPI_Comm comm, MPI_Request *request) {
	judge(__func__, in, n, type);
	return doom(aim(MESSAGE, in, bytes(n, type)), PMPI_Irecv(in, n, type, from, tag, comm, request), request);
}

int MPI_Ibcast(void *data, int n, MPI_Datatype type, int root, MPI_Comm comm, MPI_Request *request) {
	int rank;
	PMPI_Comm_rank(comm, &rank);
	judge(__func__, data, n, type);
	return doom(aim(BROADCAST, data, rank == root ? 0 : bytes(n, type)), PMPI_Ibcast(data, n, type, root, comm, request), request);
}

// For an odd bit, this damages the rank's contribution, and so the result of all ranks alike.
int MPI_Iallreduce(const void *out, void *in, int n, MPI_Datatype type, MPI_Op op, MPI_Comm comm, MPI_Request *request) {
	judge(__func__, out, n, type);
	judge(__func__, in, n, type);
	unsigned char *byte = aim(REDUCTION, in, bytes(n, type));
	if (byte != NULL && out == MPI_IN_PLACE && panel->bit % 2 == 1) {
		flip(byte);
		byte = NULL;
	}
	return doom(byte, PMPI_Iallreduce(out, in, n, type, op, comm, request), request);
}

int MPI_Iexscan(const void *out, void *in, int n, MPI_Datatype type, MPI_Op op, MPI_Comm comm, MPI_Request *request) {
	judge(__func__, out, n, type);
	judge(__func__, in, n, type);
	return doom(aim(REDUCTION, in, bytes(n, type)), PMPI_Iexscan(out, in, n, type, op, comm, request), request);
}

int MPI_Iallgather(const void *out, int nout, MPI_Datatype out_type, void *in, int nin, MPI_Datatype in_type, MPI_Comm comm, MPI_Request *request) {
	int ranks;
	PMPI_Comm_size(comm, &ranks);
	judge(__func__, out, nout, out_type);
	judge(__func__, in, (int64_t)nin * ranks, in_type);
	return PMPI_Iallgather(out, nout, out_type, in, nin, in_type, comm, request);
}

int MPI_File_write_at_all(MPI_File file, MPI_Offset at, const void *out, int n, MPI_Datatype type, MPI_Status *status) {
	judge(__func__, out, n, type);
	return PMPI_File_write_at_all(file, at, out, n, type, status);
}

int MPI_File_read_at_all(MPI_File file, MPI_Offset at, void *in, int n, MPI_Datatype type, MPI_Status *status) {
	judge(__func__, in, n, type);
	return PMPI_File_read_at_all(file, at, in, n, type, status);
}

static void open_panel(void) {
	int fd = memfd_create("tap", MFD_CLOEXEC);
	if (fd < 0 || ftruncate(fd, sizeof *panel) != 0)
		abort();
	if ((panel = mmap64(NULL, sizeof *panel, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) == MAP_FAILED)
		abort();
	const char *setting = getenv("TAP_LEAST");
	if (setting != NULL)
		least = atol(setting);
}

int MPI_Init(int *argc, char ***argv) {
	open_panel();
	return PMPI_Init(argc, argv);
}

int MPI_Init_thread(int *argc, char ***argv, int wanted, int *level) {
	open_panel();
	return PMPI_Init_thread(argc, argv, wanted, level);
}

int MPI_Finalize(void) {
	fprintf(stderr, "tap: %ld of %ld buffers are unsafe, the first in %s\n", (long)panel->unsafe, (long)panel->buffers, first_unsafe);
	return PMPI_Finalize();
}
