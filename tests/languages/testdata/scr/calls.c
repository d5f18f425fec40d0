/* calls DIR CASE checks what the calls of scr.h return. It needs two ranks. */
#include "scr.h"

#include <fcntl.h>
#include <time.h>

#include "../program.h"

#define OK(call) CHECK((call) == SCR_SUCCESS)
#define FAILS(call) CHECK((call) != SCR_SUCCESS)

static char path[SCR_MAX_FILENAME], name[SCR_MAX_FILENAME];
static int flag;

static int dataset(const char *label, int flags, const char *file, const char *text, int valid) {
	OK(SCR_Start_output(label, flags));
	OK(SCR_Route_file(own(file), path));
	CHECK(write_text(path, text));
	return SCR_Complete_output(valid);
}

static void expect_offer(const char *label) {
	OK(SCR_Have_restart(&flag, name));
	CHECK(label == NULL ? !flag : flag && strcmp(name, label) == 0);
}

static void expect_file(const char *file, const char *text) {
	OK(SCR_Route_file(own(file), path));
	CHECK(has_text(path, text));
}

static void init_again(void) {
	OK(SCR_Finalize());
	OK(SCR_Init());
}

static void outputs(void) {
	SCR_Config("SCR_PREFIX=prefix SCR_PREFIX_SIZE=1");
	OK(SCR_Init());
	OK(dataset("plot", SCR_FLAG_OUTPUT, "prefix/plots/a/p", "first", 1));
	CHECK(has_text(own("prefix/plots/a/p"), "first"));
	FAILS(dataset("plot", SCR_FLAG_OUTPUT, "prefix/plots/a/p", "invalid", rank == 0));
	FAILS(dataset("plot", SCR_FLAG_OUTPUT | SCR_FLAG_CHECKPOINT, "prefix/plots/a/p", "invalid", rank == 1));
	CHECK(has_text(own("prefix/plots/a/p"), "first"));
	OK(dataset("plot", SCR_FLAG_OUTPUT, "prefix/plots/b/../a/p", "second", 1));
	OK(dataset("far", SCR_FLAG_OUTPUT, "/dev/shm/far/p", "on another file system", 1));
	CHECK(has_text(own("/dev/shm/far/p"), "on another file system"));
	init_again();
	expect_offer(NULL);

	OK(dataset("both", SCR_FLAG_OUTPUT | SCR_FLAG_CHECKPOINT, "prefix/both/p", "both", 1));
	OK(dataset("plot", SCR_FLAG_OUTPUT, "prefix/both/p", "overwritten", 1));
	init_again();
	expect_offer("both");
	OK(SCR_Start_restart(NULL));
	expect_file("prefix/both/p", "both");
	OK(SCR_Complete_restart(1));
	expect_offer(NULL);
	OK(dataset("kept", SCR_FLAG_OUTPUT | SCR_FLAG_CHECKPOINT, "prefix/kept/p", "kept", 1));
	for (int i = 0; i < 3; i++)
		OK(dataset("later", SCR_FLAG_CHECKPOINT, "prefix/later/p", "later", 1));
	OK(SCR_Finalize());
	CHECK(has_text(own("prefix/kept/p"), "kept") && has_text(own("prefix/plots/a/p"), "second"));
	CHECK(access("prefix/ckpt.staging", F_OK) != 0);

	SCR_Config("SCR_FLUSH_ON_RESTART=1 SCR_FETCH=0 SCR_DISTRIBUTE=0");
	OK(SCR_Init());
	expect_offer(NULL);
	OK(dataset("plain", SCR_FLAG_CHECKPOINT, "prefix/plain", "plain", 1));
	CHECK(has_text(own("prefix/plain"), "plain"));
	OK(SCR_Finalize());
}

static void restarts(void) {
	char absolute[512];
	OK(SCR_Init());
	OK(SCR_Route_file("../as/it/is", path));
	CHECK(strcmp(path, "../as/it/is") == 0);
	OK(SCR_Start_checkpoint());
	const char *files[] = {"./d/only", "d/twice", "e/twice"};
	for (int i = 0; i < 3; i++) {
		OK(SCR_Route_file(own(files[i]), path));
		CHECK(write_text(path, files[i]));
	}
	OK(SCR_Complete_checkpoint(1));
	OK(dataset("two", SCR_FLAG_CHECKPOINT, "p", "2", 1));
	OK(dataset("three", SCR_FLAG_CHECKPOINT, "p", "3", 1));
	FAILS(dataset("invalid", SCR_FLAG_CHECKPOINT, "p", "4", rank == 0));

	init_again();
	expect_offer("three");
	expect_offer("three");
	OK(SCR_Start_restart(name));
	FAILS(SCR_Complete_restart(rank == 0));
	OK(SCR_Should_exit(&flag)); /* Other calls do not lose the place. */
	expect_offer("two");
	OK(SCR_Need_checkpoint(&flag));
	OK(SCR_Start_restart(name));
	expect_file("p", "2");
	FAILS(SCR_Complete_restart(0));
	expect_offer("scr.dataset.1");
	OK(SCR_Start_restart(name));
	CHECK(getcwd(absolute, 400) != NULL);
	expect_file(strcat(absolute, "//d/only"), "./d/only");
	expect_file("only", "./d/only");
	expect_file("e/twice", "e/twice");
	FAILS(SCR_Route_file(own("twice"), path));
	FAILS(SCR_Route_file(own("elsewhere/only"), path));
	CHECK(path[0] == '\0');
	OK(SCR_Complete_restart(1));

	init_again(); /* A program may ask, and then not restart. */
	expect_offer("three");
	OK(dataset("anew", SCR_FLAG_CHECKPOINT, "p", "anew", 1));
	init_again();
	expect_offer("anew");
	OK(SCR_Finalize());

	SCR_Config("SCR_CURRENT=two");
	OK(SCR_Init());
	expect_offer("two");
	OK(SCR_Finalize());
	SCR_Config("SCR_CURRENT=never");
	OK(SCR_Init());
	FAILS(SCR_Have_restart(&flag, name));
	FAILS(SCR_Start_checkpoint());
	FAILS(SCR_Complete_checkpoint(1));
	OK(SCR_Finalize());
}

static void shared(void) {
	OK(SCR_Init());
	OK(SCR_Start_output("shared", SCR_FLAG_CHECKPOINT));
	OK(SCR_Route_file("d/all", path));
	int fd = open(path, O_WRONLY | O_CREAT, 0666);
	CHECK(pwrite(fd, rank == 0 ? "ab" : "cd", 2, 2 * rank) == 2 && close(fd) == 0);
	CHECK(rank == 0 || write_text(strcat(path, ".index"), "not routed"));
	OK(SCR_Complete_output(1));
	OK(SCR_Finalize());
	for (int cached = 0; cached < 2; cached++) {
		SCR_Configf("SCR_CACHE_BYPASS=%d SCR_GLOBAL_RESTART=%d", !cached, cached);
		OK(SCR_Init());
		expect_offer("shared");
		OK(SCR_Start_restart(NULL));
		OK(SCR_Route_file("d/all", path));
		CHECK(has_text(path, "abcd") && has_text(strcat(path, ".index"), "not routed"));
		OK(SCR_Complete_restart(1));
		OK(SCR_Finalize());
	}
}

static void full(void) {
	char *saved = large_state(), *restored = calloc(LARGE, 1);
	setenv("TMPDIR", "/dev/shm", 1);
	for (int bypass = 0; bypass < 2; bypass++) {
		SCR_Configf("SCR_CACHE_BYPASS=%d", bypass);
		OK(SCR_Init());
		OK(SCR_Start_checkpoint());
		OK(SCR_Route_file(own("large"), path));
		CHECK((SCR_Complete_checkpoint(write_bytes(path, saved, LARGE)) == SCR_SUCCESS) == bypass);
		OK(SCR_Finalize());
	}
	OK(SCR_Init());
	OK(SCR_Start_restart(NULL));
	OK(SCR_Route_file(own("large"), path));
	CHECK(read_bytes(path, restored, LARGE) && memcmp(saved, restored, LARGE) == 0);
	OK(SCR_Complete_restart(1));
	OK(SCR_Finalize());
}

/* The job's time is over from the start. */
static void stops(void) {
	SCR_Config("SCR_CACHE_BYPASS=0 SCR_END_TIME=2 SCR_HALT_SECONDS=1");
	OK(SCR_Init());
	OK(dataset("before", SCR_FLAG_CHECKPOINT, "p", "before", 1));
	CHECK(access("ckpt-00000001", F_OK) != 0);
	OK(SCR_Should_exit(&flag));
	CHECK(flag && access("ckpt-00000001", F_OK) == 0);
	OK(dataset("after", SCR_FLAG_CHECKPOINT, "p", "after", 1));
	CHECK(access("ckpt-00000002", F_OK) == 0);
	OK(SCR_Finalize());
}

static void expect_value(const char *key, const char *want) {
	const char *value = SCR_Config(key);
	CHECK(want == NULL ? value == NULL : value != NULL && strcmp(value, want) == 0);
	free((void *)value);
}

/* Checks the answers of SCR_Need_checkpoint in a new session. A digit is an answer, and a dot a pause. */
static void expect_needs(const char *answers) {
	OK(SCR_Init());
	for (; *answers != '\0'; answers++) {
		if (*answers == '.') {
			usleep(550000);
			continue;
		}
		OK(SCR_Need_checkpoint(&flag));
		CHECK(flag == *answers - '0');
		if (flag)
			OK(dataset(NULL, SCR_FLAG_CHECKPOINT, "p", "p", 1));
	}
	OK(SCR_Finalize());
}

/* The test has written "my run/.scrconf", with SCR_CHECKPOINT_INTERVAL=3. */
static void settings(void) {
	CHECK(strcmp(SCR_Get_version(), SCR_VERSION) == 0);
	CHECK(SCR_Configf("SCR_CHECKPOINT_INTERVAL = %d", 4) == NULL);
	expect_value("SCR_CHECKPOINT_INTERVAL", "4");
	expect_needs("00010");
	SCR_Config("SCR_PREFIX='my run'");
	expect_value("SCR_CHECKPOINT_INTERVAL", "3");
	expect_value("SCR_CACHE_BASE", NULL);
	expect_value("CKPT=0 TYPE", "single");
	expect_value("CKPT=0 STORE", "/dev/shm/left right");
	expect_needs("001001");
	CHECK(access("/dev/shm/left right", F_OK) == 0);
	setenv("SCR_CHECKPOINT_INTERVAL", " \"2\"\r", 1);
	expect_needs("0101");
	unsetenv("SCR_CHECKPOINT_INTERVAL");
	SCR_Config("SCR_PREFIX=");
	SCR_Config("SCR_CHECKPOINT_INTERVAL=");
	expect_value("SCR_CHECKPOINT_INTERVAL", NULL);
	expect_needs("11");
	SCR_Config("SCR_CHECKPOINT_SECONDS=0.5");
	expect_needs("0.10");
	SCR_Config("SCR_CHECKPOINT_SECONDS=0 SCR_CHECKPOINT_OVERHEAD=0.001");
	expect_needs("100");

	for (int margin = 0; margin <= 4000; margin += 2000) {
		SCR_Configf("SCR_END_TIME=%ld SCR_HALT_SECONDS=%d", (long)time(NULL) + (margin == 0 ? 0 : 3000), margin);
		OK(SCR_Init());
		OK(SCR_Should_exit(&flag));
		CHECK(flag == (margin != 2000));
		OK(SCR_Finalize());
	}

	const char *bad[][2] = {
		{"SCR_FLUSH", "often"}, {"SCR_COPY_TYPE", "raid"}, {"SCR_PREFIX", "$NOT_SET/run"}, {"SCR_PREFIX_SIZE", "-1"},
		{"SCR_CONF_FILE", "missing.conf"}, {"SCR_CONF_FILE", "bad.conf"}, {"SCR_PREFIX_PURGE", "1"}, {"SCR_ENABLE", "0"},
	};
	for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
		setenv(bad[i][0], bad[i][1], 1);
		FAILS(SCR_Init());
		unsetenv(bad[i][0]);
	}
	flag = 1;
	FAILS(SCR_Need_checkpoint(&flag));
	OK(SCR_Route_file("disabled", path));
	CHECK(flag == 0 && strcmp(path, "disabled") == 0);
	SCR_Config("SCR_PREFIX=two words");
	FAILS(SCR_Init());
}

static void misuse(void) {
	char huge[2 * SCR_MAX_FILENAME] = "";
	memset(huge, 'x', sizeof huge - 1);
	FAILS(SCR_Start_checkpoint());
	FAILS(SCR_Finalize());
	OK(SCR_Init());
	FAILS(SCR_Init());
	SCR_Config("SCR_FLUSH=1");
	expect_value("SCR_FLUSH", NULL);
	FAILS(SCR_Complete_output(1));
	FAILS(SCR_Start_restart(name));
	FAILS(SCR_Complete_restart(1));
	FAILS(SCR_Need_checkpoint(NULL));
	FAILS(SCR_Route_file(NULL, path));
	FAILS(SCR_Route_file(huge, path));
	FAILS(SCR_Current("x"));
	FAILS(SCR_Delete("x"));
	FAILS(SCR_Drop("x"));
	OK(dataset("good", SCR_FLAG_CHECKPOINT, "p", "good", 1));

	const char *labels[] = {own("differs"), rank == 0 ? "short" : huge, "flags", "flags"};
	int flags[] = {SCR_FLAG_CHECKPOINT, SCR_FLAG_CHECKPOINT, 1 + rank, 8};
	for (int i = 0; i < 4; i++) {
		FAILS(SCR_Start_output(labels[i], flags[i]));
		FAILS(SCR_Route_file("p", path));
		FAILS(SCR_Complete_output(1));
	}
	OK(SCR_Start_output("unwritten", SCR_FLAG_CHECKPOINT | SCR_FLAG_OUTPUT));
	FAILS(SCR_Start_checkpoint());
	FAILS(SCR_Have_restart(&flag, name));
	FAILS(SCR_Route_file("ckpt-00000001/manifest.json", path));
	FAILS(SCR_Route_file("ckpt.policy", path));
	FAILS(SCR_Route_file("launches.jsonl", path));
	CHECK(rank == 0 || SCR_Route_file("unwritten", path) == SCR_SUCCESS);
	FAILS(SCR_Complete_output(1));
	OK(SCR_Start_checkpoint());
	FAILS(SCR_Finalize());
	OK(SCR_Init());
	expect_offer("good");
	OK(SCR_Finalize());
}

int main(int argc, char **argv) {
	FAILS(SCR_Init());
	start(argc, argv);
	const char *names[] = {"outputs", "restarts", "shared", "full", "stops", "settings", "misuse"};
	void (*cases[])(void) = {outputs, restarts, shared, full, stops, settings, misuse};
	for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
		if (strcmp(argv[2], names[i]) == 0) {
			cases[i]();
			printf("passed\n");
		}
	}
	return MPI_Finalize();
}
