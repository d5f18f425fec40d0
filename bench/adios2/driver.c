// The ADIOS2 BP5 contender of `ckbench compare`; scripts/bench.sh builds it.
//
//   driver DIR FIELD SIZE VARS ROUNDS RESTART SOLVER NX NY NZ GX GY GZ NAME=PARAMETERS[/OPERATOR]...
//
// FIELD is a file whose copies fill the variables, or is empty for noise. SIZE is
// the bytes of a number, and SOLVER the milliseconds of ckbench's --solver. N is the
// shape of each variable and G the grid of ranks. OPERATOR names a lossless
// compressor. For each line on standard input it runs one round of every setting, by the method of
// docs/ckbench.md, and prints the samples as bench/peer.go reads them.
#define _GNU_SOURCE
#include <adios2_c.h>
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { FAILED = 1, WRONG_DATA = 3 }; // as ckbench exits

#define MUST(ok) do { if (!(ok)) fail(FAILED, #ok); } while (0)
#define ADIOS(call) MUST((call) == adios2_error_none)

static int rank, node_rank, node_size, vars, samples;
static size_t shape[3], offset[3], size[3], cells, cell_size, bytes; // bytes are those of all variables
static char *data, *saved;
static double solver_seconds;
static adios2_adios *adios;

static void fail(int code, const char *what) {
	fprintf(stderr, "adios2 driver: rank %d: failed: %s\n", rank, what);
	MPI_Abort(MPI_COMM_WORLD, code);
}

// fill gives each variable noise, or as many copies of the start of a file as fit.
static void fill(const char *path) {
	if (!*path) {
		for (size_t i = 0; i < vars * cells; i++)
			((double *)data)[i] = 1 + (double)((i + rank * vars * cells) * 0x9e3779b97f4a7c15u >> 11);
		return;
	}
	FILE *file = fopen(path, "rb");
	MUST(file);
	size_t tile = fread(data, 1, bytes / vars, file);
	MUST(tile > 0 && fclose(file) == 0);
	for (size_t i = tile; i < bytes; i++)
		data[i] = data[i - tile];
}

static double thread_seconds(void) {
	struct timespec t;
	MUST(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t) == 0);
	return t.tv_sec + t.tv_nsec / 1e9;
}

// solve computes until the given time as bench/solver.go does, and returns how
// long its steps would take undisturbed.
static double solve(double until) {
	enum { SIDE = 64, PLANE = SIDE * SIDE, CELLS = SIDE * PLANE };
	static volatile double u[CELLS];
	double computed = 0;
	enum { OVER, NEEDED };
	for (double most[2] = {0}; !most[OVER]; computed += most[NEEDED]) {
		double before = thread_seconds();
		for (int step = 0; step < 8; step++)
			for (int i = PLANE; i < CELLS - PLANE; i++)
				u[i] += (u[i - PLANE] + u[i + PLANE] + u[i - SIDE] + u[i + SIDE] + u[i - 2] + u[i + 2] - 6 * u[i]) / 8;
		most[NEEDED] = thread_seconds() - before;
		most[OVER] = MPI_Wtime() > until;
		MPI_Allreduce(MPI_IN_PLACE, most, 2, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
	}
	return computed;
}

// next_round sleeps until rank 0 reads a line, and returns 0 if none comes.
static int next_round(void) {
	char line[16];
	int more = rank == 0 && fgets(line, sizeof line, stdin), done;
	MPI_Request request;
	MPI_Ibcast(&more, 1, MPI_INT, 0, MPI_COMM_WORLD, &request);
	while (MPI_Test(&request, &done, MPI_STATUS_IGNORE), !done)
		usleep(20000);
	return more;
}

// start touches and frees twice the data size, and returns the time once all have.
static double start(void) {
	size_t n = 2 * bytes + 1;
	char *pages = mmap(NULL, n, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	MUST(pages != MAP_FAILED);
	madvise(pages, n, MADV_HUGEPAGE);
	for (size_t i = 0; i < n; i += 4096)
		pages[i] = 1;
	MUST(munmap(pages, n) == 0);
	MPI_Barrier(MPI_COMM_WORLD);
	return MPI_Wtime();
}

// report prints the largest value of any rank.
static void report(const char *name, const char *measure, double x) {
	MPI_Allreduce(MPI_IN_PLACE, &x, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
	if (rank == 0)
		printf("%s{\"contender\":\"%s\",\"measure\":\"%s\",\"value\":%.9g}", samples++ ? "," : "", name, measure, x);
}

static void sync_at(int dir, const char *name) {
	int fd = openat(dir, name, O_RDONLY);
	MUST(fd >= 0 && fsync(fd) == 0 && close(fd) == 0);
}

static void evict_at(int dir, const char *name) {
	int fd = openat(dir, name, O_RDONLY);
	MUST(fd >= 0 && posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED) == 0 && close(fd) == 0);
}

static void unlink_at(int dir, const char *name) { MUST(unlinkat(dir, name, 0) == 0); }

static int visible(const struct dirent *entry) { return entry->d_name[0] != '.'; }

// each_file applies act to one of so many parts of the files in path, and counts them all.
static int each_file(const char *path, int part, int parts, void (*act)(int, const char *)) {
	struct dirent **entries;
	int dir = open(path, O_RDONLY), n = scandir(path, &entries, visible, alphasort);
	MUST(dir >= 0 && n >= 0);
	for (int i = 0; i < n; i++) {
		if (i % parts == part)
			act(dir, entries[i]->d_name);
		free(entries[i]);
	}
	free(entries);
	close(dir);
	return n;
}

static const char *variable(int v) {
	static char name[16];
	snprintf(name, sizeof name, "v%d", v);
	return name;
}

static void declare(const char *name, const char *parameters, const char *compressor) {
	adios2_io *io = adios2_declare_io(adios, name);
	MUST(io);
	ADIOS(adios2_set_engine(io, "BP5"));
	ADIOS(adios2_set_parameters(io, parameters));
	adios2_operator *op = NULL;
	if (compressor)
		MUST(op = adios2_define_operator(adios, name, compressor));
	for (int v = 0; v < vars; v++) {
		adios2_type type = cell_size == sizeof(float) ? adios2_type_float : adios2_type_double;
		adios2_variable *var = adios2_define_variable(io, variable(v), type, 3, shape, offset, size, adios2_constant_dims_true);
		MUST(var);
		size_t operation;
		if (op)
			ADIOS(adios2_add_operation(&operation, var, op, "blockSize100k", "1")); // bzip2's fastest
	}
}

static void save(const char *name, const char *dir, const char *path) {
	adios2_step_status status;
	double began = start();
	adios2_engine *engine = adios2_open(adios2_at_io(adios, name), path, adios2_mode_write);
	MUST(engine);
	ADIOS(adios2_begin_step(engine, adios2_step_mode_append, -1, &status));
	for (int v = 0; v < vars; v++)
		ADIOS(adios2_put_by_name(engine, variable(v), data + v * cells * cell_size, adios2_mode_deferred));
	ADIOS(adios2_end_step(engine));
	double stall = MPI_Wtime() - began;
	double computed = solver_seconds > 0 ? solve(began + solver_seconds) : 0;
	ADIOS(adios2_close(engine));
	double lost = MPI_Wtime() - began - computed; // without the sync, which a thread could make
	MPI_Barrier(MPI_COMM_WORLD);
	int files = each_file(path, node_rank, node_size, sync_at); // ADIOS2 never syncs
	if (rank == 0) {
		sync_at(AT_FDCWD, path);
		sync_at(AT_FDCWD, dir);
	}
	if (solver_seconds > 0)
		report(name, "lost_seconds", lost);
	else
		report(name, "durable_seconds", MPI_Wtime() - began);
	if (strstr(name, "async"))
		report(name, "stall_seconds", stall);
	report(name, "files", files);
}

static double restore(const char *path) {
	memset(data, 0, bytes);
	each_file(path, node_rank, node_size, evict_at);
	double began = start();
	adios2_io *io = adios2_declare_io(adios, "restore");
	MUST(io);
	adios2_engine *engine = adios2_open(io, path, adios2_mode_readRandomAccess);
	MUST(engine);
	for (int v = 0; v < vars; v++) {
		adios2_variable *var = adios2_inquire_variable(io, variable(v));
		MUST(var);
		ADIOS(adios2_set_selection(var, 3, offset, size));
		ADIOS(adios2_get(engine, var, data + v * cells * cell_size, adios2_mode_deferred));
	}
	ADIOS(adios2_perform_gets(engine));
	ADIOS(adios2_close(engine));
	double took = MPI_Wtime() - began;
	MPI_Barrier(MPI_COMM_WORLD);
	adios2_bool removed;
	ADIOS(adios2_remove_io(&removed, adios, "restore"));
	if (memcmp(data, saved, bytes) != 0)
		fail(WRONG_DATA, "restored values differ from those saved");
	return took;
}

// split chooses this rank's box as layout.Split does.
static void split(char **shape_args, char **grid_args) {
	cells = 1;
	for (int axis = 2, part = rank; axis >= 0; axis--) {
		size_t n = atol(shape_args[axis]), cuts = atol(grid_args[axis]), at = part % cuts, spare = n % cuts;
		part /= cuts;
		shape[axis] = n;
		offset[axis] = at * (n / cuts) + (at < spare ? at : spare);
		cells *= size[axis] = n / cuts + (at < spare);
	}
}

int main(int argc, char **argv) {
	enum { SETTINGS = 14 };
	int level;
	MPI_Comm node;
	MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
	MPI_Comm_rank(node, &node_rank);
	MPI_Comm_size(node, &node_size);
	MUST(argc > SETTINGS);
	const char *dir = argv[1];
	cell_size = atoi(argv[3]);
	vars = atoi(argv[4]);
	int rounds = atoi(argv[5]), restart = atoi(argv[6]);
	solver_seconds = atoi(argv[7]) / 1e3;
	split(argv + 8, argv + 11);
	bytes = vars * cells * cell_size;
	MUST((data = malloc(bytes + 1)) && (saved = malloc(bytes + 1)));
	fill(argv[2]);
	memcpy(saved, data, bytes);
	MUST(adios = adios2_init(MPI_COMM_WORLD));
	for (int s = SETTINGS; s < argc; s++) {
		char *parameters = argv[s];
		strsep(&parameters, "="); // leaves the name in argv[s]
		MUST(parameters);
		char *compressor = parameters;
		strsep(&compressor, "/");
		declare(argv[s], parameters, compressor);
	}
	MPI_Barrier(MPI_COMM_WORLD);
	if (rank == 0)
		printf("ckbench-reply {}\n"), fflush(stdout);

	for (int round = 0; round <= rounds && next_round(); round++) {
		samples = 0;
		if (rank == 0)
			printf("ckbench-reply [");
		for (int s = SETTINGS; s < argc; s++) {
			char path[PATH_MAX];
			snprintf(path, sizeof path, "%s/%d-%d.bp", dir, s, round);
			save(argv[s], dir, path);
			if (restart && round > 0 && !strstr(argv[s], "async"))
				report(argv[s], "restart_seconds", restore(path));
			else if (round == rounds)
				restore(path);
			if (rank == 0 && round > 0) {
				snprintf(path, sizeof path, "%s/%d-%d.bp", dir, s, round - 1);
				each_file(path, 0, 1, unlink_at);
				MUST(rmdir(path) == 0);
				sync_at(AT_FDCWD, dir);
			}
		}
		if (solver_seconds > 0) {
			double began = start(), computed = solve(began + solver_seconds);
			report("nothing:adios2", "lost_seconds", MPI_Wtime() - began - computed);
		}
		MPI_Barrier(MPI_COMM_WORLD);
		if (rank == 0)
			printf("]\n"), fflush(stdout);
	}
	next_round(); // exiting now would disturb the next contender
	ADIOS(adios2_finalize(adios));
	return MPI_Finalize();
}
