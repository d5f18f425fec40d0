// Usage: stall DIR CELLS SAVES. It prints the seconds of each background save's stall, as stall_test.go does in Go.
#include "check.h"

int main(int argc, char **argv) {
	int level, rank, ranks;
	MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	int64_t cells = atoll(argv[2]), shape = cells * ranks, offset = cells * rank;
	uint64_t *u = malloc((size_t)cells * sizeof *u), noise = (uint64_t)rank + 1;
	for (int64_t i = 0; i < cells; i++)
		u[i] = noise = noise * 6364136223846793005u + 1442695040888963407u;
	ckpt_store *store;
	OK(ckpt_open(MPI_COMM_WORLD, argv[1], NULL, &store));
	for (int step = 0; step < atoi(argv[3]); step++) {
		MPI_Barrier(MPI_COMM_WORLD);
		double start = MPI_Wtime();
		ckpt_var var = ckpt_array("u", CKPT_UINT64, u, 1, &shape, &offset, &cells);
		OK(ckpt_save_async(store, step, &var, 1));
		double stall = MPI_Wtime() - start;
		OK(ckpt_wait(store));
		MPI_Allreduce(MPI_IN_PLACE, &stall, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
		if (rank == 0)
			printf("%.9f\n", stall);
	}
	OK(ckpt_close(store));
	MPI_Finalize();
}
