/* calls DIR CASE checks what the calls of veloc.h return. It needs two ranks. */
#include "veloc.h"

#include "../program.h"

#define OK(call) CHECK((call) == VELOC_SUCCESS)
#define FAILS(call) CHECK((call) == VELOC_FAILURE)

static char path[VELOC_MAX_NAME];
static int value;

static void init(const char *file) {
	OK(VELOC_Init(MPI_COMM_WORLD, file));
	OK(VELOC_Mem_protect(0, &value, 1, sizeof value));
}

static void init_again(void) {
	OK(VELOC_Finalize(1));
	init("veloc.cfg");
}

static void save(const char *name, int version) {
	value = 1000 * name[0] + 10 * version + rank;
	OK(VELOC_Checkpoint(name, version));
}

static void restore(const char *name, int version) {
	value = -1;
	OK(VELOC_Restart(name, version));
	CHECK(value == 1000 * name[0] + 10 * version + rank);
}

static void versions(void) {
	const char *names[] = {"b", "c", "d", "e", "f"}; /* more than stay open */
	init("veloc.cfg");
	FAILS(VELOC_Restart_test("a", 0));
	for (int version = 0; version <= 30; version += 10)
		save("a", version);
	for (int i = 0; i < 5; i++)
		save(names[i], i + 1);
	save("a", 40);
	restore("a", 20);
	init_again();
	for (int i = 0; i < 5; i++)
		CHECK(VELOC_Restart_test(names[i], 0) == i + 1);
	restore("b", 1);
	restore("f", 5);
	CHECK(VELOC_Restart_test("a", 0) == 40 && VELOC_Restart_test("a", 29) == 20 && VELOC_Restart_test("a", 30) == 30);
	OK(VELOC_Restart_begin("a", 30));
	FAILS(VELOC_Restart_end(rank == 0));
	CHECK(VELOC_Restart_test("a", 30) == 20);
	FAILS(VELOC_Restart("a", 25));
	restore("a", 0);
	restore("a", 40);
	FAILS(VELOC_Restart_test("c", 1));
	save("c", 3);
	OK(VELOC_Finalize(0));

	OK(VELOC_Init_single(7 + rank, "veloc.cfg"));
	OK(VELOC_Mem_protect(0, &value, 1, sizeof value));
	for (int version = 1; version <= 1 + rank; version++)
		save("a", version);
	OK(VELOC_Finalize(0));
	OK(VELOC_Init_single(7 + rank, "veloc.cfg"));
	OK(VELOC_Mem_protect(0, &value, 1, sizeof value));
	CHECK(VELOC_Restart_test("a", 0) == 1 + rank);
	restore("a", 1 + rank);
	OK(VELOC_Finalize(0));
}

static void regions(void) {
	char text[16] = "saved text", other[4] = "old";
	int first[] = {0}, unsaved[] = {5}, id = -7 - rank, length = 6 + 4 * rank;
	init("veloc.cfg");
	value = length;
	OK(VELOC_Mem_protect(id, text, length, 1));
	OK(VELOC_Mem_protect(4, NULL, 0, 8));
	OK(VELOC_Mem_protect(5, other, 4, 1));
	OK(VELOC_Checkpoint_begin("r", 1));
	OK(VELOC_Checkpoint_selective(VELOC_CKPT_REST, unsaved, 1));
	value = text[0] = 0; /* The checkpoint has them as they were. */
	OK(VELOC_Route_file("dir/state.dat", path));
	CHECK(write_text(path, own("file")));
	OK(VELOC_Checkpoint_end(1));
	OK(VELOC_Checkpoint_wait());
	OK(VELOC_Checkpoint_begin("r", 2));
	OK(VELOC_Checkpoint_mem());
	FAILS(VELOC_Checkpoint_end(rank == 0));

	init_again();
	memset(text, '-', sizeof text);
	OK(VELOC_Mem_protect(id, text, length - rank, 1));
	OK(VELOC_Mem_protect(4, NULL, 0, 8));
	CHECK(VELOC_Restart_test("r", 0) == 1);
	FAILS(VELOC_Restart("r", 1)); /* Rank 1's region is too small. */
	CHECK(rank == 0 || (value == 0 && text[0] == '-'));
	FAILS(VELOC_Checkpoint("r", 3));

	OK(VELOC_Mem_unprotect(id));
	OK(VELOC_Mem_protect(5, strcpy(other, "new"), 4, 1));
	OK(VELOC_Restart_begin("r", 1));
	FAILS(VELOC_Recover_mem());
	FAILS(VELOC_Recover_selective(VELOC_RECOVER_SOME, unsaved, 1));
	FAILS(VELOC_Recover_size(5));
	OK(VELOC_Recover_selective(VELOC_RECOVER_SOME, first, 1));
	CHECK(value == length && VELOC_Recover_size(id) == length);
	value = 0;
	OK(VELOC_Mem_protect(id, text, sizeof text, 1));
	for (int i = 0; i <= rank; i++) /* It is not collective. */
		OK(VELOC_Recover_selective(VELOC_RECOVER_REST, first, 1));
	CHECK(value == 0 && memcmp(text, "saved text", length) == 0 && text[length] == '-' && strcmp(other, "new") == 0);
	OK(VELOC_Route_file("./dir/state.dat", path));
	CHECK(has_text(path, own("file")));
	OK(VELOC_Restart_end(1));
	OK(VELOC_Checkpoint("r", 3));
	OK(VELOC_Finalize(0));
}

static void files(void) {
	const char *names[] = {"first", "second"};
	init("veloc.cfg");
	for (int count = 1; count <= 2; count++) {
		OK(VELOC_Checkpoint_begin("f", count));
		OK(VELOC_Checkpoint_mem());
		for (int i = 0; i < count; i++) {
			OK(VELOC_Route_file(names[i], path));
			CHECK(write_text(path, own(names[i])));
		}
		OK(VELOC_Checkpoint_end(1));
	}
	init_again();
	OK(VELOC_Restart_begin("f", 2));
	FAILS(VELOC_Route_file("other", path));
	OK(VELOC_Route_file("second", path));
	CHECK(has_text(path, own("second")));
	OK(VELOC_Restart_end(1));
	OK(VELOC_Restart_begin("f", 1));
	OK(VELOC_Route_file("other", path));
	CHECK(has_text(path, own("first")));
	OK(VELOC_Restart_end(1));

	OK(VELOC_Checkpoint_begin("f", 3));
	OK(VELOC_Route_file(path));
	CHECK(write_text(path, own("unnamed")));
	OK(VELOC_Checkpoint_end(1));
	OK(VELOC_Restart_begin("f", 3));
	OK(VELOC_Route_file(path));
	CHECK(has_text(path, own("unnamed")));
	OK(VELOC_Restart_end(1));
	OK(VELOC_Finalize(0));
}

static void full(void) {
	char *saved = large_state(), *restored = calloc(LARGE, 1);
	init("veloc.cfg");
	OK(VELOC_Mem_protect(1, saved, LARGE, 1));
	save("f", 1);
	init_again();
	OK(VELOC_Mem_protect(1, restored, LARGE, 1));
	restore("f", 1);
	CHECK(memcmp(saved, restored, LARGE) == 0);
	OK(VELOC_Finalize(0));
}

/* Reports whether the nth checkpoint has been flushed. */
static int flushed(const char *persistent, int n) {
	snprintf(path, sizeof path, "%s/s/ckpt-%08d", persistent, n);
	int found = access(path, F_OK) == 0;
	MPI_Barrier(MPI_COMM_WORLD);
	return found;
}

/* The test has written the configuration files. */
static void settings(void) {
	init("messy.cfg");
	for (int version = 1; version <= 3; version++) {
		save("s", version);
		CHECK(flushed("my #1 run", version));
	}
	CHECK(access("/dev/shm/left", F_OK) == 0);
	FAILS(VELOC_Restart("s", 1));
	restore("s", 2);
	OK(VELOC_Finalize(0));

	init("veloc.cfg");
	save("s", 1);
	OK(VELOC_Checkpoint_wait());
	CHECK(flushed("persistent", 1));
	OK(VELOC_Finalize(0));

	init("timed.cfg");
	save("s", 1);
	OK(VELOC_Checkpoint_finished());
	CHECK(!flushed("timed", 1));
	sleep(1);
	save("s", 2);
	CHECK(flushed("timed", 2));
	restore("s", 1);
	OK(VELOC_Finalize(0));

	const char *bad[] = {NULL, "missing.cfg", ".", "partial.cfg", "mode.cfg", "count.cfg", "syntax.cfg"};
	for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
		FAILS(VELOC_Init(MPI_COMM_WORLD, bad[i]));
}

static void misuse(void) {
	FAILS(VELOC_Checkpoint("m", 1));
	FAILS(VELOC_Finalize(0));
	FAILS(VELOC_Init(MPI_COMM_NULL, "veloc.cfg"));
	init("veloc.cfg");
	FAILS(VELOC_Init(MPI_COMM_WORLD, "veloc.cfg"));
	save("m", 1);
	FAILS(VELOC_Mem_protect(1, NULL, 1, 1));
	FAILS(VELOC_Mem_protect(1, path, SIZE_MAX, 2));
	OK(VELOC_Mem_unprotect(1));
	FAILS(VELOC_Mem_unprotect(1));
	if (rank == 1)
		FAILS(VELOC_Mem_protect(0, NULL, 1, 1));
	FAILS(VELOC_Checkpoint("m", 2));
	OK(VELOC_Mem_unprotect(0));
	FAILS(VELOC_Checkpoint("m", 2));
	OK(VELOC_Mem_protect(0, &value, 1, sizeof value));
	FAILS(VELOC_Checkpoint(rank == 0 ? "m" : NULL, 2));
	FAILS(VELOC_Checkpoint("../m", 2));
	FAILS(VELOC_Checkpoint("", 2));
	FAILS(VELOC_Checkpoint("m", 2 + rank));
	FAILS(VELOC_Checkpoint("m", -2));
	FAILS(VELOC_Checkpoint_mem());
	FAILS(VELOC_Checkpoint_end(1));
	FAILS(VELOC_Recover_mem());
	FAILS(VELOC_Restart_end(1));
	FAILS(VELOC_Route_file("file", path));
	FAILS(VELOC_Cleanup("m"));

	OK(VELOC_Checkpoint_begin("m", 2));
	FAILS(VELOC_Checkpoint_begin("m", 3));
	OK(VELOC_Checkpoint_wait());
	if (rank == 1)
		FAILS(VELOC_Checkpoint_selective(VELOC_CKPT_SOME, NULL, 1));
	FAILS(VELOC_Checkpoint_end(1));
	if (rank == 1)
		OK(VELOC_Mem_protect(1, (void *)8, 1, 8));
	FAILS(VELOC_Checkpoint("m", 2));
	init_again();
	CHECK(VELOC_Restart_test("m", 0) == 1);
	restore("m", 1);
	OK(VELOC_Finalize(0));
}

int main(int argc, char **argv) {
	FAILS(VELOC_Init_single(0, "veloc.cfg"));
	start(argc, argv);
	const char *names[] = {"versions", "regions", "files", "full", "settings", "misuse"};
	void (*cases[])(void) = {versions, regions, files, full, settings, misuse};
	for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
		if (strcmp(argv[2], names[i]) == 0) {
			cases[i]();
			printf("passed\n");
		}
	}
	return MPI_Finalize();
}
