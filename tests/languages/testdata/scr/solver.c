/* solver DIR STEPS is a program as SCR's user guide teaches it. Like many, it checks few results. */
#include "scr.h"

#include "../program.h"

static uint64_t *cells;

static int restart(void) {
	for (;;) {
		int have_restart = 0, step = 0;
		char dir[SCR_MAX_FILENAME], name[SCR_MAX_FILENAME + 32], path[SCR_MAX_FILENAME];
		if (SCR_Have_restart(&have_restart, NULL) != SCR_SUCCESS && rank == ranks - 1)
			printf("cannot restart\n");
		if (!have_restart) {
			first_state(cells);
			return 0;
		}
		SCR_Start_restart(dir);
		snprintf(name, sizeof name, "%s/cells", dir);
		SCR_Route_file(own(name), path);
		int valid = read_bytes(path, cells, cell_count() * sizeof *cells) && sscanf(dir, "timestep.%d", &step) == 1;
		if (rank == ranks - 1 && step >= knob("REJECT_FROM", 1000))
			valid = 0;
		if (SCR_Complete_restart(valid) == SCR_SUCCESS)
			return step;
	}
}

static void dump(const char *dir, int flags) {
	char name[64], path[SCR_MAX_FILENAME];
	SCR_Start_output(dir, flags);
	snprintf(name, sizeof name, "%s/cells", dir);
	SCR_Route_file(own(name), path);
	if (SCR_Complete_output(write_bytes(path, cells, cell_count() * sizeof *cells)) != SCR_SUCCESS && rank == ranks - 1)
		printf("cannot write %s\n", dir);
}

int main(int argc, char **argv) {
	start(argc, argv);
	if (SCR_Init() != SCR_SUCCESS)
		return 3;
	cells = (uint64_t *)malloc(cell_count() * sizeof *cells);
	int step = restart(), should_exit = 0;
	if (rank == 0)
		printf("starting after step %d\n", step);
	while (step < atoi(argv[2]) && !should_exit) {
		advance(cells, ++step);
		int need_checkpoint;
		char dir[32];
		SCR_Need_checkpoint(&need_checkpoint);
		snprintf(dir, sizeof dir, "timestep.%d", step);
		if (need_checkpoint)
			dump(dir, SCR_FLAG_CHECKPOINT);
		SCR_Should_exit(&should_exit);
	}
	dump("result", SCR_FLAG_OUTPUT);
	free(cells);
	int status = SCR_Finalize();
	MPI_Finalize();
	return status;
}
