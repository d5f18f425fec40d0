// This is the relay of relay_test.go in C.
#include <stdbool.h>

#include "check.h"

struct particle { // Its fields are in another order than Go's.
	int8_t flag;
	float pos[3];
	int64_t id;
};

static int rank, ranks;

// slab returns the caller's part of an array, which it divides along the last axis.
static ckpt_var slab(ckpt_store *store, const char *name, ckpt_type type, size_t bytes) {
	ckpt_info info;
	OK(ckpt_inquire(store, name, &info));
	CHECK(info.type == type && strcmp(info.kind, "array") == 0);
	int64_t offset[CKPT_MAX_AXES] = {0}, size[CKPT_MAX_AXES], low[CKPT_MAX_AXES];
	memcpy(size, info.shape, sizeof size);
	int last = info.axes - 1;
	offset[last] = info.shape[last] * rank / ranks;
	size[last] = info.shape[last] * (rank + 1) / ranks - offset[last];
	for (int i = 0; i < info.axes; i++) {
		low[i] = i + 1;
		bytes *= (size_t)(low[i] + size[i]);
	}
	return ckpt_halo(ckpt_array(name, type, malloc(bytes), info.axes, info.shape, offset, size), low, NULL);
}

static void copy_file(const char *from, const char *to) {
	FILE *in = fopen(from, "rb"), *out = fopen(to, "wb");
	CHECK(in != NULL && out != NULL);
	for (int c; (c = getc(in)) != EOF;)
		putc(c, out);
	CHECK(fclose(in) == 0 && fclose(out) == 0);
}

int main(int argc, char **argv) {
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	ckpt_store *from, *to;
	OK(ckpt_open(MPI_COMM_WORLD, argv[1], (const char *[]){"read_only=true", NULL}, &from));
	OK(ckpt_open(MPI_COMM_WORLD, argv[2], NULL, &to));

	ckpt_checkpoint checkpoint;
	const int64_t *ids;
	int64_t id_count, x_count = 0, p_count = 0;
	OK(ckpt_restore_begin(from, &checkpoint));
	OK(ckpt_read_ids(from, "heat", &ids, &id_count));
	ckpt_field fields[] = {
		CKPT_FIELD(struct particle, id, CKPT_INT64),
		CKPT_FIELD(struct particle, pos, ckpt_vector(CKPT_FLOAT32, 3)),
		CKPT_FIELD(struct particle, flag, CKPT_INT8),
	};
	double(*x)[3] = NULL, time, origin[3];
	struct particle p[100];
	int32_t count;
	bool ok;
	char title[100];
	ckpt_var vars[] = {
		slab(from, "u", CKPT_FLOAT64, 8),
		slab(from, "mask", CKPT_INT16, 2),
		slab(from, "z", CKPT_COMPLEX64, 8),
		ckpt_rows("x", ckpt_vector(CKPT_FLOAT64, 3), (void **)&x, &x_count),
		ckpt_rows_in("p", ckpt_struct(sizeof *p, fields, LEN(fields)), p, LEN(p), &p_count),
		ckpt_keyed("heat", CKPT_FLOAT32, ids, calloc((size_t)id_count, 4), id_count),
		ckpt_value("time", CKPT_FLOAT64, &time),
		ckpt_value("count", CKPT_INT32, &count),
		ckpt_value("ok", CKPT_BOOL, &ok),
		ckpt_value("origin", ckpt_vector(CKPT_FLOAT64, 3), origin),
		ckpt_string("title", title, sizeof title),
	};
	OK(ckpt_read(from, vars, LEN(vars)));
	OK(ckpt_read_files(from, NULL, 0));
	OK(ckpt_restore_end(from, 0));

	OK(ckpt_save_begin(to, checkpoint.step + 1));
	ckpt_file file;
	for (int i = 0; ckpt_file_at(from, i, &file) == 0; i++) {
		const char *path;
		OK(ckpt_path(to, file.name, &path));
		copy_file(file.path, path);
	}
	OK(ckpt_save_end(to, 0, vars, LEN(vars)));
	OK(ckpt_close(to));
	OK(ckpt_close(from));
	MPI_Finalize();
}
