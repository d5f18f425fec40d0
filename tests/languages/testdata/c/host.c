// Usage: host CASE DIR. The cases check that the library leaves its process alone.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static int rank, ranks;
static const char *dir;
static int64_t u[1 << 20];
static volatile sig_atomic_t arrivals[NSIG];

// It needs far more stack than a goroutine has.
static void count(int sig) {
	volatile char frame[256 << 10];
	for (size_t i = 0; i < sizeof frame; i += 64)
		frame[i] = 1;
	arrivals[sig]++;
}

static ckpt_var state(void) {
	return ckpt_array("u", CKPT_INT64, u, 1, (int64_t[]){(int64_t)LEN(u) * ranks}, (int64_t[]){(int64_t)LEN(u) * rank}, (int64_t[]){LEN(u)});
}

static ckpt_store *open_store(void) {
	ckpt_store *store;
	OK(ckpt_open(MPI_COMM_WORLD, dir, (const char *[]){"fresh=1", NULL}, &store));
	return store;
}

// Both the host and ckpt see a warning, whichever has asked for it first.
static void warnings(void) {
	const int signals[] = {SIGUSR1, SIGUSR2, SIGTERM};
	for (int i = 0; i < 2 * LEN(signals); i++) {
		int sig = signals[i / 2], stop = 0;
		arrivals[sig] = 0;
		signal(sig, i % 2 ? SIG_DFL : count);
		ckpt_store *store = open_store();
		ckpt_var var = state();
		int64_t step = 0;
		while (!stop) {
			OK(ckpt_tick(store, ++step, &var, 1, &stop));
			if (step == 2 && i % 2)
				signal(sig, count);
			if (step == 3 && rank == 1)
				raise(sig);
			usleep(1000);
		}
		CHECK(stop == CKPT_STOP_SIGNAL && step > 3 && arrivals[sig] == (rank == 1));
		int64_t saved;
		OK(ckpt_restore(store, &var, 1, &saved));
		OK(ckpt_close(store));
		CHECK(saved == step && signal(sig, SIG_DFL) == count);
	}
}

// Handlers that know nothing of Go interrupt saves and restores a thousand times a second.
static void timers(void) {
	ckpt_store *store = open_store();
	signal(SIGALRM, count);
	signal(SIGPROF, count);
	ckpt_var var = state();
	OK(ckpt_save(store, 0, &var, 1));
	const struct itimerval often = {{0, 1000}, {0, 1000}};
	setitimer(ITIMER_REAL, &often, NULL);
	setitimer(ITIMER_PROF, &often, NULL);
	for (int step = 1; step <= 10; step++) {
		for (int i = 0; i < LEN(u); i++)
			u[i] = i * step + rank;
		OK(ckpt_save_async(store, step, &var, 1));
		memset(u, 0, sizeof u);
		OK(ckpt_restore(store, &var, 1, NULL));
		for (int i = 0; i < LEN(u); i++)
			CHECK(u[i] == i * step + rank);
	}
	OK(ckpt_close(store));
	setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
	setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
	CHECK(arrivals[SIGALRM] > 0 && arrivals[SIGPROF] > 0);
}

// No thread of the library takes a signal that the host has blocked in order to wait for it.
static void blocked(void) {
	ckpt_store *store = open_store();
	ckpt_var var = state();
	OK(ckpt_save(store, 1, &var, 1));
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGHUP);
	int sig;
	kill(getpid(), SIGHUP);
	usleep(50000);
	CHECK(sigwait(&set, &sig) == 0 && sig == SIGHUP);
	OK(ckpt_close(store));
}

static void on_fault(int sig, siginfo_t *info, void *context) {
	(void)sig, (void)context;
	printf("the host's handler has seen a fault at %p\n", info->si_addr);
	fflush(stdout);
	_exit(3);
}

__attribute__((noinline)) void crash(void) {
	ckpt_store *store = open_store();
	ckpt_var var = state();
	OK(ckpt_save(store, 1, &var, 1));
	setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
	int *volatile wild = (int *)0x10;
	*wild = 1;
}

static void crash_with_handler(void) {
	sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL);
	crash();
}

// The store is on a small tmpfs, which the library writes through a mapping.
static void full_disk(void) {
	sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL);
	ckpt_store *store = open_store();
	ckpt_var var = state();
	FAILS(ckpt_save(store, 1, &var, 1), CKPT_ERR_SYSTEM, "no space");
	OK(ckpt_close(store));
}

static void forked(void) {
	ckpt_store *store = open_store();
	pid_t child = fork();
	if (child == 0)
		_exit(ckpt_wait(store) == CKPT_ERR_USAGE && strstr(ckpt_error(), "fork") ? 0 : 1);
	int status;
	CHECK(waitpid(child, &status, 0) == child && status == 0);
	ckpt_var var = state();
	OK(ckpt_save(store, 1, &var, 1));
	OK(ckpt_close(store));
}

// The library logs to a standard error that nobody reads, and writes more than the process may.
static void failed_writes(void) {
	int ends[2], kept = dup(2);
	signal(SIGPIPE, SIG_DFL);
	CHECK(pipe(ends) == 0 && close(ends[0]) == 0 && dup2(ends[1], 2) == 2);
	ckpt_store *store = open_store();
	dup2(kept, 2);
	double t = 0;
	OK(ckpt_save(store, 1, (ckpt_var[]){ckpt_value("t", CKPT_FLOAT64, &t)}, 1));
	struct rlimit before;
	getrlimit(RLIMIT_FSIZE, &before);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){10, before.rlim_max});
	int status = ckpt_save(store, 2, (ckpt_var[]){ckpt_value("t", CKPT_FLOAT64, &t)}, 1);
	setrlimit(RLIMIT_FSIZE, &before);
	FAILS(status, CKPT_ERR_SYSTEM, "too large");
	OK(ckpt_close(store));
	signal(SIGPIPE, count);
	CHECK(write(ends[1], "", 1) < 0 && arrivals[SIGPIPE] == 1);
}

static void floating_point(void) {
	feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
	fesetround(FE_UPWARD);
	int traps = fegetexcept();
	ckpt_store *store = open_store();
	union {
		uint64_t bits;
		double number;
	} cells[] = {{.bits = 0x7ff0000000000001}, {.number = 1 + 1e-12}}; // a signalling NaN, and what rounds down
	int64_t shape = 2 * ranks, offset = 2 * rank, size = 2;
	ckpt_var var = ckpt_float32(ckpt_array("u", CKPT_FLOAT64, cells, 1, &shape, &offset, &size));
	for (int step = 1; step < 10; step++)
		OK(ckpt_tick(store, step, &var, 1, NULL));
	OK(ckpt_save(store, 10, &var, 1));
	OK(ckpt_restore(store, &var, 1, NULL));
	OK(ckpt_close(store));
	CHECK(cells[1].number == 1 && fegetexcept() == traps && fegetround() == FE_UPWARD);
	fesetenv(FE_DFL_ENV);
}

int main(int argc, char **argv) {
	struct sigaction a;
	Dl_info owner;
	for (int sig = 1; sig < 32; sig++) // Loading the library has taken only the signal by which Go preempts.
		if (sig != SIGURG && sigaction(sig, NULL, &a) == 0 && dladdr(a.sa_handler, &owner))
			CHECK(strstr(owner.dli_fname, "libckpt") == NULL);
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGHUP);
	sigset_t before;
	pthread_sigmask(SIG_BLOCK, &set, &before);
	CHECK(!sigismember(&before, SIGTERM));

	CHECK(ckpt_vector(CKPT_INT8, 2) != 0); // Even a call leaves MPI free to install its handlers.
	int level;
	MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	dir = argv[2];
#define CASE(name) if (strcmp(argv[1], #name) == 0) return name(), MPI_Finalize()
	CASE(warnings);
	CASE(timers);
	CASE(blocked);
	CASE(crash);
	CASE(crash_with_handler);
	CASE(full_disk);
	CASE(forked);
	CASE(failed_writes);
	CASE(floating_point);
	return 2;
}
