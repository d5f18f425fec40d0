/* What the programs for SCR and VeloC share. It is both C and C++, and knows nothing of ckpt. */
#include <mpi.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank, ranks;

#define CHECK(condition) \
	do { \
		if (!(condition)) { \
			fprintf(stderr, "%s:%d: rank %d: false: %s\n", __FILE__, __LINE__, rank, #condition); \
			MPI_Abort(MPI_COMM_WORLD, 9); \
		} \
	} while (0)

/* Starts MPI, and moves to the directory that is the first argument. */
static inline void start(int argc, char **argv) {
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	setvbuf(stdout, NULL, _IOLBF, 0);
	CHECK(argc > 1 && chdir(argv[1]) == 0);
}

/* Returns a number that the test has put in the environment. */
static inline int knob(const char *name, int otherwise) { return getenv(name) != NULL ? atoi(getenv(name)) : otherwise; }

/* The state's size differs by rank, and each step depends on all of its bits. */
static inline size_t cell_count(void) { return 3000 + 700 * rank; }

static inline void first_state(uint64_t *cells) {
	for (size_t i = 0; i < cell_count(); i++)
		cells[i] = ((uint64_t)rank << 32) + i;
}

static inline void advance(uint64_t *cells, int step) {
	for (size_t i = 0; i < cell_count(); i++)
		cells[i] = cells[i] * 6364136223846793005u + step;
	MPI_Barrier(MPI_COMM_WORLD);
	if (step != knob("WAIT_AT", 0))
		return;
	if (rank == 0)
		printf("waiting\n");
	while (access("proceed", F_OK) != 0)
		usleep(5000);
}

static inline int write_bytes(const char *path, const void *data, size_t size) {
	FILE *file = fopen(path, "w");
	if (file == NULL)
		return 0;
	int ok = fwrite(data, 1, size, file) == size;
	return fclose(file) == 0 && ok;
}

/* Fails unless the file has exactly that size. */
static inline int read_bytes(const char *path, void *data, size_t size) {
	FILE *file = fopen(path, "r");
	if (file == NULL)
		return 0;
	int ok = fread(data, 1, size, file) == size && fgetc(file) == EOF;
	return fclose(file) == 0 && ok;
}

static inline int write_text(const char *path, const char *text) { return write_bytes(path, text, strlen(text)); }

static inline int has_text(const char *path, const char *text) {
	char found[256];
	return read_bytes(path, found, strlen(text)) && memcmp(found, text, strlen(text)) == 0;
}

/* Two ranks' worth of this does not fit in the tests' /dev/shm. */
enum { LARGE = 40 << 20 };

static inline char *large_state(void) {
	char *data = (char *)malloc(LARGE);
	for (int i = 0; i < LARGE; i++)
		data[i] = (char)(i % 251 + rank);
	return data;
}

/* Returns a name that has the caller's rank in it, and is valid until the next call. */
static inline const char *own(const char *name) {
	static char text[2048];
	snprintf(text, sizeof text, "%s.%d", name, rank);
	return text;
}
