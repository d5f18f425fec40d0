/* solver DIR STEPS is a program as VeloC's user guide teaches it. It goes on after any failure. */
#include "veloc.h"

#include "../program.h"

int main(int argc, char **argv) {
	start(argc, argv);
	if (VELOC_Init(MPI_COMM_WORLD, "veloc.cfg") != VELOC_SUCCESS)
		return 3;
	int step = 0;
	uint64_t *cells = (uint64_t *)malloc(cell_count() * sizeof *cells);
	first_state(cells);
	VELOC_Mem_protect(0, &step, 1, sizeof step);
	VELOC_Mem_protect(1, cells, cell_count(), sizeof *cells);
	int version = VELOC_Restart_test("solver", 0);
	if (version > 0)
		CHECK(VELOC_Restart("solver", version) == VELOC_SUCCESS && step == version);
	if (rank == 0)
		printf("starting after step %d\n", step);
	while (step < atoi(argv[2])) {
		advance(cells, ++step);
		if (VELOC_Checkpoint("solver", step) != VELOC_SUCCESS && rank == ranks - 1)
			printf("cannot write version %d\n", step);
	}
	CHECK(write_bytes(own("result/cells"), cells, cell_count() * sizeof *cells));
	free(cells);
	int status = VELOC_Finalize(0);
	MPI_Finalize();
	return status;
}
