// Heat solves the heat equation in a cube, and checkpoints as it goes. Kill it at any time and start
// it again, on any number of ranks: it resumes, and prints the checksums of an undisturbed run.
//
//	mpicc heat.c -o heat $(pkg-config --cflags --libs ckpt)
//	mpirun -n 4 ./heat -dir run -n 48 -steps 400 -every 50
//
// The exit status is 75 if the program has saved and stopped because of a signal or a deadline, and
// wants to be run again. It is 1 after an error, and 2 for a bad flag.
#include <ckpt.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Each rank has a slab of planes, with one layer of ghost cells on every side.
struct solver {
	int rank, ranks;
	int64_t shape[3], offset[3], size[3];
	double *u, *next, time;
};

static int64_t cell(const struct solver *s, int64_t k, int64_t j, int64_t i) {
	return ((k + 1) * (s->size[1] + 2) + j + 1) * (s->size[2] + 2) + i + 1;
}

static struct solver new_solver(int64_t n) {
	struct solver s = {.shape = {n, n, n}, .size = {0, n, n}};
	MPI_Comm_rank(MPI_COMM_WORLD, &s.rank);
	MPI_Comm_size(MPI_COMM_WORLD, &s.ranks);
	s.offset[0] = n * s.rank / s.ranks;
	s.size[0] = n * (s.rank + 1) / s.ranks - s.offset[0];
	size_t cells = (size_t)((s.size[0] + 2) * (n + 2) * (n + 2));
	s.u = calloc(cells, sizeof *s.u);
	s.next = calloc(cells, sizeof *s.next);
	if (n < s.ranks || s.u == NULL || s.next == NULL) {
		fprintf(stderr, "heat: each rank needs a plane, and memory for it\n");
		MPI_Abort(MPI_COMM_WORLD, 1);
	}
	for (int64_t k = 0; k < s.size[0]; k++) // The rod along the first axis starts hot.
		for (int64_t j = n / 4; j <= n / 2; j++)
			for (int64_t i = n / 3; i <= n / 2; i++)
				s.u[cell(&s, k, j, i)] = 100.0 + (double)(s.offset[0] + k);
	return s;
}

static void advance(struct solver *s) {
	int64_t row = s->size[2] + 2, plane = row * (s->size[1] + 2), last = s->size[0];
	int below = s->rank > 0 ? s->rank - 1 : MPI_PROC_NULL, above = s->rank + 1 < s->ranks ? s->rank + 1 : MPI_PROC_NULL;
	double *u = s->u;
	MPI_Sendrecv(u + plane, (int)plane, MPI_DOUBLE, below, 0, u + (last + 1) * plane, (int)plane, MPI_DOUBLE, above, 0,
	             MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	MPI_Sendrecv(u + last * plane, (int)plane, MPI_DOUBLE, above, 1, u, (int)plane, MPI_DOUBLE, below, 1, MPI_COMM_WORLD,
	             MPI_STATUS_IGNORE);
	for (int64_t k = 0; k < last; k++)
		for (int64_t j = 0; j < s->size[1]; j++)
			for (int64_t c = cell(s, k, j, 0); c < cell(s, k, j, s->size[2]); c++)
				s->next[c] = u[c] + 0.1 * (u[c - 1] + u[c + 1] + u[c - row] + u[c + row] + u[c - plane] + u[c + plane] - 6 * u[c]);
	s->u = s->next;
	s->next = u;
	s->time += 0.1;
}

// report prints a checksum that does not depend on the number of ranks.
static void report(const struct solver *s, const char *event, int64_t step) {
	uint64_t sum = 0, index = (uint64_t)(s->offset[0] * s->size[1] * s->size[2]), bits;
	for (int64_t k = 0; k < s->size[0]; k++)
		for (int64_t j = 0; j < s->size[1]; j++)
			for (int64_t i = 0; i < s->size[2]; i++) {
				memcpy(&bits, &s->u[cell(s, k, j, i)], sizeof bits);
				sum += bits * (2 * index++ + 1);
			}
	MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
	if (s->rank == 0)
		printf("%s step %" PRId64 ": time %.17g checksum %016" PRIx64 "\n", event, step, s->time, sum);
	fflush(stdout);
}

enum { VARS = 2 };

// describe lists the state, for saving and for restoring. It is called afresh each time, since u moves.
static ckpt_var *describe(struct solver *s, ckpt_var vars[VARS]) {
	const int64_t one[3] = {1, 1, 1};
	vars[0] = ckpt_halo(ckpt_array("u", CKPT_FLOAT64, s->u, 3, s->shape, s->offset, s->size), one, one);
	vars[1] = ckpt_value("time", CKPT_FLOAT64, &s->time);
	return vars;
}

static int solve(struct solver *s, ckpt_store *store, int64_t steps, int *stop) {
	ckpt_var vars[VARS];
	int64_t step;
	int status = ckpt_restore(store, describe(s, vars), VARS, &step);
	if (status != 0 && status != CKPT_ERR_NO_CHECKPOINT)
		return status;
	report(s, "start at", step);
	while (step < steps && !*stop) {
		advance(s);
		step++;
		// ckpt_tick alone would do. This program also reports each checkpoint once it is committed.
		int due = 1;
		if (step == steps)
			status = ckpt_save(store, step, describe(s, vars), VARS);
		else if ((status = ckpt_due(store, step, &due, NULL)) == 0 && due)
			status = ckpt_tick(store, step, describe(s, vars), VARS, stop);
		if (status != 0 || (due && (status = ckpt_wait(store)) != 0))
			return status;
		if (due)
			report(s, "saved", step);
	}
	return 0;
}

int main(int argc, char **argv) {
	const char *dir = "heat-checkpoints", *every = "50";
	int64_t n = 48, steps = 400;
	const struct option flags[] = {{"dir", 1, NULL, 'd'}, {"n", 1, NULL, 'n'}, {"steps", 1, NULL, 's'}, {"every", 1, NULL, 'e'}, {0}};
	for (int flag; (flag = getopt_long_only(argc, argv, "", flags, NULL)) != -1;)
		switch (flag) {
		case 'd': dir = optarg; break;
		case 'n': n = atoll(optarg); break;
		case 's': steps = atoll(optarg); break;
		case 'e': every = optarg; break;
		default: return 2;
		}

	int level, stop = 0;
	MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level); // which lets background saves commit by themselves
	struct solver s = new_solver(n);
	char interval[64];
	snprintf(interval, sizeof interval, "interval=%s", every);
	ckpt_store *store;
	int status = ckpt_open(MPI_COMM_WORLD, dir, (const char *[]){interval, NULL}, &store);
	if (status == 0)
		status = solve(&s, store, steps, &stop);
	int closed = ckpt_close(store); // Every rank has the same status, so all get here together.
	if ((status != 0 || closed != 0) && s.rank == 0)
		fprintf(stderr, "heat: %s\n", ckpt_error());
	free(s.u);
	free(s.next);
	MPI_Finalize();
	if (status != 0 || closed != 0)
		return 1;
	return stop == CKPT_STOP_SIGNAL || stop == CKPT_STOP_DEADLINE ? 75 : 0;
}
