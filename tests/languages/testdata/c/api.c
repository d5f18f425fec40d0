// Usage: api CASE DIR. Each case runs on every rank, after a plain MPI_Init.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <malloc.h>
#include <math.h>
#include <pthread.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

static int rank, ranks;
static const char *dir;

#define OPTIONS(...) ((const char *[]){__VA_ARGS__, NULL})
#define LIST(...) (ckpt_var[]){__VA_ARGS__}, LEN(((ckpt_var[]){__VA_ARGS__}))
#define AXES(...) ((int64_t[]){__VA_ARGS__})

static ckpt_store *open_store(const char *const *options) {
	ckpt_store *store;
	OK(ckpt_open(MPI_COMM_WORLD, dir, options, &store));
	return store;
}

// count_files counts the paths in the store that match a pattern, and returns the last.
static size_t count_files(const char *pattern, char last[4096]) {
	glob_t found;
	snprintf(last, 4096, "%s/%s", dir, pattern);
	if (glob(last, 0, NULL, &found) != 0)
		return 0;
	size_t n = found.gl_pathc;
	strcpy(last, found.gl_pathv[n - 1]);
	globfree(&found);
	return n;
}

static void bad_variables(void) {
	ckpt_store *store = open_store(NULL);
	double u[2] = {rank, rank + 0.5}, *null = NULL;
	int64_t shape[] = {2 * ranks}, offset[] = {2 * rank}, size[] = {2}, two = 2, minus = -1;
	char *gone = mmap(NULL, 1 << 26, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), unended[2] = {'a', 'b'};
	munmap(gone + 4096, 4096);
	ckpt_var good = ckpt_array("u", CKPT_FLOAT64, u, 1, shape, offset, size), garbage;
	memset(&garbage, 0x5a, sizeof garbage);
	ckpt_field overlapping[] = {{"a", 0, CKPT_INT64, 0}, {"b", 4, CKPT_INT32, 0}};
	const struct {
		ckpt_var var;
		const char *text;
	} cases[] = {
		{ckpt_array("u", CKPT_FLOAT64, NULL, 1, shape, offset, size), "the pointer is NULL"},
		{ckpt_array("u", CKPT_FLOAT64, gone + 4090, 1, shape, offset, size), "the process has no 2 elements"},
		{ckpt_array("u", CKPT_FLOAT64, u, 0, shape, offset, size), "1 to 16 axes, not 0"},
		{ckpt_array("u", CKPT_FLOAT64, u, 1 << 30, shape, offset, size), "1 to 16 axes"},
		{ckpt_array("u", CKPT_FLOAT64, u, 1, NULL, offset, size), "shape, offset or size is NULL"},
		{ckpt_array("u", CKPT_FLOAT64, u, 1, AXES(-4), offset, size), "outside shape"},
		{ckpt_array("u", CKPT_FLOAT64, u, 1, shape, AXES(INT64_MAX), size), "outside shape"},
		{ckpt_array("u", CKPT_FLOAT64, u, 1, shape, offset, AXES(-2)), "outside shape"},
		{ckpt_array("u", CKPT_FLOAT64, u, 2, AXES(1L << 40, 1L << 40), AXES(0, 0), AXES(1L << 40, 1L << 40)), "the process has no"},
		{ckpt_array("u", 999, u, 1, shape, offset, size), "999 is not a ckpt_type"},
		{ckpt_array("u", ckpt_vector(CKPT_INT8, -1), u, 1, shape, offset, size), "a vector has"},
		{ckpt_array("u", ckpt_struct(8, overlapping, 2), u, 1, shape, offset, size), "field \"b\" starts at 4"},
		{ckpt_array("u", ckpt_struct(8, NULL, 2), u, 1, shape, offset, size), "the fields of its struct"},
		{ckpt_halo(good, AXES(-1), NULL), "is negative"},
		{ckpt_halo(good, AXES(INT64_MAX), AXES(INT64_MAX)), "the process has no"},
		{ckpt_local(good), "only a value or a string can be local"},
		{ckpt_allocator(good, NULL, NULL), "can have an allocator"},
		{ckpt_rows("u", CKPT_FLOAT64, NULL, &two), "the pointer to its pointer is NULL"},
		{ckpt_rows("u", CKPT_FLOAT64, (void **)&null, &two), "the pointer is NULL"},
		{ckpt_rows("u", CKPT_FLOAT64, (void **)&null, &minus), "negative"},
		{ckpt_rows_in("u", CKPT_FLOAT64, u, 1, &two), "room for 1"},
		{ckpt_rows_in("u", CKPT_FLOAT64, u, 2, NULL), "count is NULL"},
		{ckpt_owner(ckpt_rows_in("u", CKPT_FLOAT64, u, 2, &two), NULL, NULL), "its function is NULL"},
		{ckpt_keyed("u", CKPT_FLOAT64, NULL, u, 2), "its ids"},
		{ckpt_value("u", CKPT_FLOAT64, NULL), "the pointer is NULL"},
		{ckpt_halo(ckpt_value("u", CKPT_FLOAT64, u), NULL, NULL), "Halo"},
		{ckpt_string("u", NULL, 10), "the pointer is NULL"},
		{ckpt_value(NULL, CKPT_FLOAT64, u), "variable \"\""},
		{garbage, "vars[0] was not built"},
	};
	OK(ckpt_save(store, 1, &good, 1));
	for (int i = 0; i < LEN(cases); i++) { // Only one rank is wrong, and each in its turn.
		const ckpt_var *mine = rank == i % ranks ? &cases[i].var : &good;
		FAILS(ckpt_save(store, 2, mine, 1), CKPT_ERR_MISMATCH, cases[i].text);
		FAILS(ckpt_save_async(store, 2, mine, 1), CKPT_ERR_MISMATCH, cases[i].text);
		FAILS(ckpt_restore(store, mine, 1, NULL), CKPT_ERR_MISMATCH, "variable");
	}
	FAILS(ckpt_tick(store, 2, rank == 1 ? &cases[0].var : &good, 1, NULL), CKPT_ERR_MISMATCH, "the pointer is NULL");
	OK(ckpt_tick(store, 2, &good, 1, NULL));
	FAILS(ckpt_save(store, 2, rank == 1 ? NULL : &good, 1), CKPT_ERR_MISMATCH, "the list of variables");
	FAILS(ckpt_save(store, 2, &good, rank == 1 ? -1 : 1), CKPT_ERR_MISMATCH, "negative");
	FAILS(ckpt_save(store, 2, LIST(ckpt_string("s", unended, 2))), CKPT_ERR_MISMATCH, "NUL");
	int64_t step;
	u[0] = u[1] = -1;
	OK(ckpt_restore(store, &good, 1, &step));
	CHECK(step == 1 && u[0] == rank && u[1] == rank + 0.5);
	OK(ckpt_close(store));
}

static void options(void) {
	ckpt_store *store = (ckpt_store *)1;
	char path[4096];
	FAILS(ckpt_open(MPI_COMM_WORLD, dir, NULL, &store), CKPT_ERR_OTHER, "CKPT_BUFFER=\"nonsense\"");
	unsetenv("CKPT_BUFFER");
	FAILS(ckpt_open(MPI_COMM_WORLD, dir, OPTIONS(rank == 1 ? "kep=3" : "keep=3"), &store), CKPT_ERR_OTHER, "no option \"kep\"");
	CHECK(store == NULL);
	FAILS(ckpt_open(MPI_COMM_WORLD, dir, OPTIONS("keep"), &store), CKPT_ERR_OTHER, "not name=value");
	FAILS(ckpt_open(MPI_COMM_WORLD, dir, OPTIONS("layout=flat"), &store), CKPT_ERR_OTHER, "want node, shared or hdf5");
	FAILS(ckpt_open(MPI_COMM_WORLD, dir, OPTIONS(rank == 1 ? "keep=4" : "keep=3"), &store), CKPT_ERR_MISMATCH, "CKPT_KEEP=4");
	FAILS(ckpt_open(MPI_COMM_WORLD, dir, NULL, rank == 1 ? NULL : &store), CKPT_ERR_OTHER, "pointer to the store");
	FAILS(ckpt_open(MPI_COMM_WORLD, NULL, NULL, &store), CKPT_ERR_OTHER, "empty");
	FAILS(ckpt_open(MPI_COMM_NULL, dir, NULL, &store), CKPT_ERR_USAGE, "communicator");
	FAILS(ckpt_open(MPI_COMM_WORLD, "/dev/null/store", NULL, &store), CKPT_ERR_SYSTEM, "/dev/null");
	CHECK(ckpt_errno() == ENOTDIR);

	// The environment counts as it is now, and not as it was when the library was loaded.
	setenv("CKPT_KEEP", "3", 1);
	setenv("CKPT_LAYOUT", "hdf5", 1);
	store = open_store(OPTIONS(" Layout = node", "CKPT_LAYOUT= Shared\r\n", "stripe-size=1M", "interval=", "version=7", "attr.Model=a=b ", "log=off"));
	double t = 1;
	for (int step = 1; step <= 5; step++)
		OK(ckpt_save(store, step, LIST(ckpt_value("t", CKPT_FLOAT64, &t))));
	ckpt_store *second;
	FAILS(ckpt_open(MPI_COMM_WORLD, dir, NULL, &second), CKPT_ERR_LOCKED, "another job");
	OK(ckpt_close(store));
	CHECK(count_files("ckpt-*/*.h5", path) == 0 && count_files("ckpt-*/manifest.json", path) == 3);
	FAILS(ckpt_wait(store), CKPT_ERR_USAGE, "not open");
	FAILS(ckpt_flush(NULL), CKPT_ERR_USAGE, "not open");
	OK(ckpt_close(store));
	OK(ckpt_close(NULL));

	store = open_store(NULL);
	FAILS(ckpt_save(store, 6, NULL, 0), CKPT_ERR_EXISTS, "set the option fresh");
	ckpt_checkpoint c;
	OK(ckpt_restore_begin(store, &c));
	CHECK(c.step == 5 && c.version == 7 && c.ranks == ranks && c.vars == 1 && fabs(c.time - (double)time(NULL)) < 600);
	CHECK(strcmp(c.attrs[0], "Model") == 0 && strcmp(c.attrs[1], "a=b ") == 0 && c.attrs[2] == NULL);
	OK(ckpt_restore_end(store, 0));
	double cells[] = {rank + 0.25}, back = 0;
	OK(ckpt_save(store, 6, LIST(ckpt_array("u", CKPT_FLOAT64, cells, 1, AXES(ranks), AXES(rank), AXES(1)))));
	CHECK(count_files("ckpt-*/*.h5", path) == 1);
	OK(ckpt_import(store, path, LIST(ckpt_array("u", CKPT_FLOAT64, &back, 1, AXES(ranks), AXES(ranks - 1 - rank), AXES(1)))));
	CHECK(back == ranks - 1 - rank + 0.25);
	float row[3];
	ckpt_var temp = ckpt_array("temp", CKPT_FLOAT32, row, 1, AXES(3), AXES(0), AXES(3));
	OK(ckpt_import(store, "../../shared/hdf5/testdata/imports/packed.nc", LIST(ckpt_float32(ckpt_unpacked(ckpt_record(temp, 1))))));
	CHECK(row[0] == 273.25f && row[2] == 523);
	OK(ckpt_close(store));
}

// Each half of the job has a store of its own, and one of them is never closed.
static void communicators(void) {
	MPI_Comm half;
	MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
	char path[4096];
	snprintf(path, sizeof path, "%s/%d", dir, rank % 2);
	ckpt_store *store;
	OK(ckpt_open(half, path, NULL, &store));
	MPI_Comm_free(&half);
	int32_t parity = rank % 2, own = rank;
	int64_t step = -1;
	ckpt_var vars[] = {ckpt_value("parity", CKPT_INT32, &parity), ckpt_local(ckpt_value("own", CKPT_INT32, &own))};
	FAILS(ckpt_restore(store, vars, 2, &step), CKPT_ERR_NO_CHECKPOINT, "no checkpoint");
	CHECK(step == 0 && own == rank);
	OK(ckpt_save_async(store, 10 + parity, vars, 2));
	parity = own = -1;
	OK(ckpt_flush(store));
	OK(ckpt_restore(store, vars, 2, &step));
	CHECK(step == 10 + rank % 2 && parity == rank % 2 && own == rank);
	MPI_Finalize();
	FAILS(ckpt_save(store, 12, vars, 2), CKPT_ERR_USAGE, "finalized");
	FAILS(ckpt_open(MPI_COMM_WORLD, dir, NULL, &store), CKPT_ERR_USAGE, "running MPI");
	exit(0);
}

struct old_atom {
	int32_t id;
	float charge;
};

struct atom {
	double charge, spin;
	int64_t id;
};

static void save_kinds(void) {
	ckpt_store *store = open_store(NULL);
	int64_t count = 100 * rank, ids[200], length = 3;
	struct old_atom atoms[200];
	double speeds[200];
	for (int i = 0; i < count; i++) {
		ids[i] = atoms[i].id = 1000 * rank + i;
		atoms[i].charge = (float)i / 2;
		speeds[i] = atoms[i].id + 0.1;
	}
	ckpt_field fields[] = {CKPT_FIELD(struct old_atom, charge, CKPT_FLOAT32), CKPT_FIELD(struct old_atom, id, CKPT_INT32)};
	ckpt_type type = ckpt_struct(sizeof *atoms, fields, 2);
	CHECK(type == ckpt_struct(sizeof *atoms, fields, 2) && strstr(ckpt_type_json(type), "\"charge\"") && !ckpt_type_json(0));
	struct { // The ranks' padding differs.
		int8_t a;
		int64_t b;
	} padded;
	memset(&padded, rank, sizeof padded);
	padded.a = 1, padded.b = 2;
	char name[8], *text = "a\0b";
	sprintf(name, "r%d", rank);
	FAILS(ckpt_save(store, 1, LIST(ckpt_tolerance(ckpt_keyed("k", CKPT_FLOAT64, ids, speeds, count), rank))), CKPT_ERR_MISMATCH, "positive and finite");
	OK(ckpt_save(store, 1, LIST(
		ckpt_rows_in("atoms", type, atoms, 200, &count), ckpt_follow(ckpt_rows_in("speeds", CKPT_FLOAT64, speeds, 200, &count), "atoms"),
		ckpt_float32(ckpt_keyed("by id", CKPT_FLOAT64, ids, speeds, count)),
		ckpt_tolerance(ckpt_relative_tolerance(ckpt_keyed("absolute", CKPT_FLOAT64, ids, speeds, count), 0.5), 0.25),
		ckpt_relative_tolerance(ckpt_keyed("relative", CKPT_FLOAT64, ids, speeds, count), 0.001), // of about 1200
		ckpt_sparse(ckpt_array("holes", CKPT_INT32, &rank, 1, AXES(6), AXES(2 * rank), AXES(1))),
		ckpt_value("padded", ckpt_struct(sizeof padded, (ckpt_field[]){{"a", 0, CKPT_INT8, 0}, {"b", 8, CKPT_INT64, 0}}, 2), &padded),
		ckpt_local(ckpt_string("name", name, sizeof name)), ckpt_text("text", &text, &length))));
	OK(ckpt_close(store));
}

static int owner(const void *row, void *divisor) {
	FAILS(ckpt_wait(NULL), CKPT_ERR_USAGE, "callback");
	return (int)(((const struct atom *)row)->id % *(int *)divisor);
}

static void *no_room(int64_t count, void *context) { return (void)count, context; }

// It reads on 2 ranks what save_kinds wrote on 3.
static void restore_kinds(void) {
	ckpt_store *store = open_store(NULL);
	struct atom *atoms = NULL;
	double speeds[150], by_id[2], absolute[2], relative[2];
	int64_t count = 0, speed_count = 0, length = 0, ids[] = {2199, 1000 + rank};
	int32_t holes[6] = {-1, -1, -1, -1, -1, -1}, absent = 5;
	char name[3], *text = NULL;
	ckpt_field fields[] = {CKPT_FIELD(struct atom, id, CKPT_INT64), CKPT_FIELD(struct atom, charge, CKPT_FLOAT64), CKPT_FIELD(struct atom, spin, CKPT_FLOAT64)};
	FAILS(ckpt_restore(store, LIST(ckpt_rows("atoms", ckpt_struct(sizeof *atoms, fields, 3), (void **)&atoms, &count)), NULL), CKPT_ERR_MISMATCH, "make it optional");
	fields[2].optional = 1;
	ckpt_var lead = ckpt_owner(ckpt_rows("atoms", ckpt_struct(sizeof *atoms, fields, 3), (void **)&atoms, &count), owner, &ranks);
	FAILS(ckpt_restore(store, LIST(ckpt_rows_in("speeds", CKPT_FLOAT64, speeds, 150 - rank, &speed_count)), NULL), CKPT_ERR_MISMATCH, "room for 149");
	FAILS(ckpt_restore(store, LIST(ckpt_allocator(lead, no_room, NULL)), NULL), CKPT_ERR_SYSTEM, "its allocator has no room");
	FAILS(ckpt_restore(store, LIST(ckpt_from(ckpt_local(ckpt_string("name", name, 2)), 0)), NULL), CKPT_ERR_MISMATCH, "buffer of 3 bytes");
	FAILS(ckpt_restore(store, LIST(ckpt_string("text", (char[9]){0}, 9)), NULL), CKPT_ERR_MISMATCH, "ckpt_text");
	FAILS(ckpt_restore(store, LIST(ckpt_value("text", CKPT_INT32, &absent)), NULL), CKPT_ERR_MISMATCH, "saved as a string");
	OK(ckpt_restore(store, LIST(
		lead, ckpt_follow(ckpt_rows_in("speeds", CKPT_FLOAT64, speeds, 150, &speed_count), "atoms"),
		ckpt_partial(ckpt_keyed("by id", CKPT_FLOAT64, ids, by_id, 2)),
		ckpt_partial(ckpt_keyed("absolute", CKPT_FLOAT64, ids, absolute, 2)), ckpt_partial(ckpt_keyed("relative", CKPT_FLOAT64, ids, relative, 2)),
		ckpt_sparse(ckpt_array("holes", CKPT_INT32, holes, 1, AXES(6), AXES(0), AXES(6))),
		ckpt_optional(ckpt_value("absent", CKPT_INT32, &absent)),
		ckpt_from(ckpt_local(ckpt_string("name", name, sizeof name)), 2 - rank), ckpt_text("text", &text, &length)), NULL));
	CHECK(count == 150 && speed_count == 150);
	for (int i = 0; i < count; i++) {
		int64_t id = rank + (i < 50 ? 1000 + 2 * i : 2000 + 2 * (i - 50));
		CHECK(atoms[i].id == id && atoms[i].charge == (double)(id % 1000) / 2 && atoms[i].spin == 0 && speeds[i] == (double)id + 0.1);
	}
	CHECK(by_id[0] == (float)2199.1 && by_id[1] == (float)(1000.1 + rank) && absent == 5);
	for (int i = 0; i < 2; i++) {
		double error = fabs(relative[i] - (ids[i] + 0.1));
		CHECK(absolute[i] == ids[i] && error > 0.001 && error <= 1.199);
	}
	CHECK(memcmp(holes, (int32_t[]){0, -1, 1, -1, 2, -1}, sizeof holes) == 0);
	CHECK(strcmp(name, rank == 0 ? "r2" : "r1") == 0 && length == 3 && memcmp(text, "a\0b", 3) == 0);
	free(atoms);
	OK(ckpt_close(store));
}

// Columns share one count, which the first of them has changed by the time that the others are read.
static void shared_count(void) {
	ckpt_store *store = open_store(NULL);
	int64_t count = 1000 * (rank + 1), *x = malloc(16000), *v = malloc(16000), few[10];
	for (int i = 0; i < count; i++)
		v[i] = -(x[i] = i + rank);
	ckpt_var vars[] = {ckpt_rows("x", CKPT_INT64, (void **)&x, &count), ckpt_rows("v", CKPT_INT64, (void **)&v, &count)};
	OK(ckpt_save(store, 1, vars, 2));
	for (int initial = 0; initial <= 10; initial += 10) {
		free(x), free(v);
		count = initial, x = initial ? malloc(80) : NULL, v = initial ? malloc(80) : NULL;
		OK(ckpt_restore(store, vars, 2, NULL));
		CHECK(count == 1000 * (rank + 1) && malloc_usable_size(v) >= 8 * (size_t)count);
		for (int i = 0; i < count; i++)
			CHECK(x[i] == i + rank && v[i] == -x[i]);
	}
	count = 0, v = realloc(v, 80000); // A restore leaves the capacity that the program has chosen.
	OK(ckpt_restore(store, vars, 2, NULL));
	CHECK(malloc_usable_size(v) >= 80000);
	count = 0;
	FAILS(ckpt_restore(store, LIST(vars[0], ckpt_rows_in("v", CKPT_INT64, few, 10, &count)), NULL), CKPT_ERR_MISMATCH, "room for 10");
	OK(ckpt_close(store));
}

static void *end_elsewhere(void *store) {
	FAILS(ckpt_restore_end(store, 0), CKPT_ERR_USAGE, "only the thread");
	return NULL;
}

static void look_first(void) {
	ckpt_store *store = open_store(OPTIONS("keep=all", "compress=none"));
	ckpt_checkpoint c;
	ckpt_info info;
	FAILS(ckpt_restore_begin(store, &c), CKPT_ERR_NO_CHECKPOINT, "no checkpoint");
	FAILS(ckpt_read(store, NULL, 0), CKPT_ERR_USAGE, "between ckpt_restore_begin and ckpt_restore_end");
	FAILS(ckpt_restore_end(store, 0), CKPT_ERR_USAGE, "between");
	static int64_t u[4000];
	for (int step = 1; step <= 4; step++) { // The array grows.
		for (int i = 0; i < LEN(u); i++)
			u[i] = step;
		OK(ckpt_save(store, step, LIST(ckpt_array("u", CKPT_INT64, u, 2, AXES(ranks, 1000 * step), AXES(rank, 0), AXES(1, 1000 * step)))));
	}
	char path[4096];
	if (rank == 0 && count_files("ckpt-*4/*.dat", path) > 0) {
		FILE *f = fopen(path, "r+");
		CHECK(fseek(f, 100, SEEK_SET) == 0 && putc('x', f) == 'x' && fclose(f) == 0);
	}
	MPI_Barrier(MPI_COMM_WORLD);

	// Step 4 is damaged, although the program ignores that, and one rank skips step 3.
	int status, offers = 0;
	do {
		OK(ckpt_restore_begin(store, &c));
		CHECK(c.step == 4 - offers++);
		FAILS(ckpt_inquire(store, "v", &info), CKPT_ERR_NOT_FOUND, "\"v\"");
		FAILS(ckpt_inquire_at(store, 1, &info), CKPT_ERR_NOT_FOUND, "among the checkpoint's 1");
		OK(ckpt_inquire_at(store, 0, &info));
		CHECK(strcmp(info.name, "u") == 0 && info.type == CKPT_INT64 && info.axes == 2 && info.shape[1] == 1000 * c.step);
		status = CKPT_ERR_SKIP;
		if (c.step != 3 || rank != 1) {
			status = ckpt_read(store, LIST(ckpt_array("u", CKPT_INT64, u, 2, info.shape, AXES(rank, 0), AXES(1, info.shape[1]))));
			CHECK(status == (c.step == 4 ? CKPT_ERR_CORRUPT : c.step == 3 ? CKPT_ERR_SKIP : 0));
			status = 0;
		}
		status = ckpt_restore_end(store, status);
	} while (status == CKPT_ERR_AGAIN);
	CHECK(status == 0 && c.step == 2 && u[0] == 2 && u[1999] == 2);

	// These end a restore on all ranks.
	OK(ckpt_restore_begin(store, &c));
	CHECK(c.step == 3);
	FAILS(ckpt_restore_end(store, rank == 1 ? -5 : 0), CKPT_ERR_CANCELLED, "status -5");
	OK(ckpt_restore_begin(store, NULL));
	FAILS(ckpt_restore_end(store, rank == 1 ? ckpt_inquire(store, "v", NULL) : 0), CKPT_ERR_CANCELLED, "\"v\"");
	OK(ckpt_restore_begin(store, NULL));
	FAILS(ckpt_restore_end(store, ckpt_read(store, LIST(ckpt_value("u", CKPT_INT64, u)))), CKPT_ERR_MISMATCH, "saved as array");
	OK(ckpt_restore_begin(store, NULL));
	FAILS(rank == 1 ? ckpt_save(store, 9, NULL, 0) : ckpt_restore_end(store, 0), CKPT_ERR_CANCELLED, "another call");
	for (status = CKPT_ERR_AGAIN; status == CKPT_ERR_AGAIN; status = ckpt_restore_end(store, CKPT_ERR_SKIP))
		OK(ckpt_restore_begin(store, NULL));
	FAILS(status, CKPT_ERR_CORRUPT, "no checkpoint is usable");

	pthread_t other;
	OK(ckpt_restore_begin(store, NULL));
	CHECK(pthread_create(&other, NULL, end_elsewhere, store) == 0 && pthread_join(other, NULL) == 0);
	FAILS(ckpt_close(store), CKPT_ERR_CANCELLED, "another call");
	OK(ckpt_close(open_store(NULL))); // The lock is free.
}

// The end of a restore undoes a read whose ckpt_var no longer exists.
static void undo(void) {
	ckpt_store *store = open_store(NULL);
	int32_t rows[3] = {1, 2, 3};
	int64_t count = 3;
	ckpt_var var = ckpt_optional(ckpt_rows_in("rows", CKPT_INT32, rows, 3, &count));
	OK(ckpt_save(store, 1, NULL, 0));
	OK(ckpt_save(store, 2, &var, 1));
	rows[0] = 7, count = 1;
	OK(ckpt_restore_begin(store, NULL));
	OK(ckpt_read(store, &var, 1));
	memset(&var, 0, sizeof var);
	CHECK(count == 3 && ckpt_restore_end(store, CKPT_ERR_SKIP) == CKPT_ERR_AGAIN && count == 1 && rows[0] == 7);
	OK(ckpt_restore_begin(store, NULL));
	OK(ckpt_restore_end(store, 0));
	OK(ckpt_close(store));
}

static int holds(const char *name, const char *want) {
	char path[4096], text[100] = "";
	snprintf(path, sizeof path, "%s/%s", dir, name);
	int fd = open(path, O_RDONLY);
	return read(fd, text, sizeof text - 1) >= 0 && close(fd) == 0 && strcmp(text, want) == 0;
}

static void appended(void) {
	char path[4096];
	snprintf(path, sizeof path, "%s/log", dir);
	ckpt_store *store = open_store(NULL);
	int fd = rank == 0 ? open(path, O_WRONLY | O_CREAT, 0600) : -1;
	CHECK(fd < 0 || write(fd, "old", 3) == 3);
	FAILS(ckpt_restore(store, LIST(ckpt_appended("log", fd)), NULL), CKPT_ERR_NO_CHECKPOINT, "");
	CHECK(fd < 0 || write(fd, "one", 3) == 3);
	OK(ckpt_save(store, 1, LIST(ckpt_appended("log", fd))));
	CHECK(fd < 0 || (write(fd, "lost", 4) == 4 && close(fd) == 0));
	FAILS(ckpt_save(store, 2, LIST(ckpt_appended("log", rank == 0 ? 9999 : -1))), CKPT_ERR_SYSTEM, "descriptor 9999");

	fd = rank == 1 ? open(path, O_WRONLY) : -1;
	OK(ckpt_restore(store, LIST(ckpt_appended("log", fd)), NULL));
	CHECK(fd < 0 || (write(fd, "two", 3) == 3 && close(fd) == 0));
	OK(ckpt_close(store));
	CHECK(holds("log", "onetwo") && holds("log.cut-1", "old") && holds("log.cut-2", "lost"));
}

static void *write_file(void *store) {
	const char *path;
	char name[40];
	static _Atomic int next;
	sprintf(name, "part/%d", next++ % 4);
	OK(ckpt_path(store, name, &path));
	FILE *f = fopen(path, "w");
	CHECK(f != NULL && fprintf(f, "%s of %d", name, rank) > 0 && fclose(f) == 0);
	return NULL;
}

static void files(void) {
	ckpt_store *store = open_store(NULL);
	const char *path;
	FAILS(ckpt_path(store, "a", &path), CKPT_ERR_USAGE, "first");
	OK(ckpt_save_begin(store, 1));
	pthread_t writers[4];
	for (int i = 0; i < 4; i++)
		CHECK(pthread_create(&writers[i], NULL, write_file, store) == 0);
	for (int i = 0; i < 4; i++)
		pthread_join(writers[i], NULL);
	double t = 1.5;
	OK(ckpt_save_end(store, 0, LIST(ckpt_value("t", CKPT_FLOAT64, &t))));

	OK(ckpt_save_begin(store, 2));
	FAILS(ckpt_save_end(store, rank == 1, NULL, 0), CKPT_ERR_CANCELLED, "status 1");
	OK(ckpt_save_begin(store, 2));
	FAILS(ckpt_save_end(store, rank == 1 ? ckpt_path(store, "../a", &path) : 0, NULL, 0), CKPT_ERR_OTHER, "../a");
	OK(ckpt_save_begin(store, 2));
	OK(ckpt_path(store, "unwritten", &path));
	FAILS(ckpt_save_end(store, 0, NULL, 0), CKPT_ERR_SYSTEM, "unwritten");

	ckpt_checkpoint c;
	ckpt_file file;
	OK(ckpt_restore_begin(store, &c));
	FAILS(ckpt_read_files(store, &rank, -1), CKPT_ERR_MISMATCH, "-1");
	OK(ckpt_read_files(store, (int[]){rank, 0}, 2));
	t = 0;
	OK(ckpt_restore_end(store, ckpt_read(store, LIST(ckpt_value("t", CKPT_FLOAT64, &t)))));
	int n = 0;
	for (; ckpt_file_at(store, n, &file) == 0; n++) {
		char want[40], got[40] = "";
		sprintf(want, "part/%d of %d", n % 4, n < 4 ? 0 : rank);
		FILE *f = fopen(file.path, "r");
		CHECK(f != NULL && fgets(got, sizeof got, f) && fclose(f) == 0 && strcmp(got, want) == 0);
		CHECK(strncmp(file.name, want, 6) == 0 && file.old_rank == (n < 4 ? 0 : rank));
	}
	CHECK(c.step == 1 && t == 1.5 && n == (rank == 0 ? 4 : 8));
	FAILS(ckpt_path(store, "part/9", &path), CKPT_ERR_NOT_FOUND, "part/9");
	FAILS(ckpt_path(store, "part/0", &path), rank == 0 ? 0 : CKPT_ERR_MISMATCH, "");
	OK(ckpt_save(store, 3, NULL, 0));
	CHECK(ckpt_path(store, "part/0", &path) != 0);
	OK(ckpt_close(store));
}

// The local tier is too small for the file.
static void files_without_room(void) {
	ckpt_store *store = open_store(OPTIONS("local_dir=/dev/shm"));
	static char data[40 << 20];
	for (int pass = 0; pass < 2; pass++) {
		int status = 0, tries = 0;
		do {
			const char *path;
			if (pass == 0 && tries == 1) { // The program has gone on, and its state is no longer that of step 1.
				FAILS(ckpt_save_begin(store, 2), CKPT_ERR_CANCELLED, "step 1");
				break;
			}
			OK(ckpt_save_begin(store, 1));
			OK(ckpt_path(store, "large", &path));
			FILE *f = fopen(path, "w");
			status = fwrite(data, sizeof data, 1, f) != 1;
			status = ckpt_save_end(store, fclose(f) || status, NULL, 0);
			tries++;
		} while (status == CKPT_ERR_AGAIN);
		CHECK(status == (pass == 0 ? CKPT_ERR_AGAIN : 0) && tries == pass + 1);
	}
	OK(ckpt_close(store));
}

// The job starts with a wrong secret, and sets the right one after the library was loaded.
static void late_credentials(void) {
	ckpt_store *store;
	CHECK(ckpt_open(MPI_COMM_WORLD, dir, NULL, &store) != 0 && strstr(ckpt_error(), "SignatureDoesNotMatch") != NULL);
	CHECK(setenv("AWS_SECRET_ACCESS_KEY", getenv("RIGHT_SECRET"), 1) == 0);
	save_kinds();
}

int main(int argc, char **argv) {
	ckpt_store *store;
	FAILS(ckpt_open(MPI_COMM_WORLD, argv[2], NULL, &store), CKPT_ERR_USAGE, "running MPI");
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	dir = argv[2];
#define CASE(name) if (strcmp(argv[1], #name) == 0) return name(), MPI_Finalize()
	CASE(bad_variables);
	CASE(options);
	CASE(communicators);
	CASE(save_kinds);
	CASE(restore_kinds);
	CASE(shared_count);
	CASE(look_first);
	CASE(undo);
	CASE(appended);
	CASE(files);
	CASE(files_without_room);
	CASE(late_credentials);
	return 2;
}
