// This file guards each entry into Go, and keeps each thread's last error.
#define _GNU_SOURCE
#include "host.h"

#include <errno.h>
#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "_cgo_export.h"

// Go's stacks are too small for a C signal handler, so on a thread that has called Go, handlers
// run on an alternate stack. The one that Go would provide has only 32 KiB.
enum { SIGNAL_STACK = 8 << 20, GUARD = 64 << 10 };

// Static thread-local storage is scarce in a library that dlopen loads, so this stays small.
static THREAD_LOCAL struct {
	char *error;
	void *signal_stack;
	int cause;
	int in_go;          // during a call, or on a thread of Go's
	fenv_t host_floats; // during a call
} thread;

static pthread_key_t thread_end;
static int forked;
static struct rlimit host_files;

static void note_fork(void) { forked = 1; }

static void end_thread(void *unused) {
	(void)unused;
	free(thread.error);
	stack_t current;
	if (thread.signal_stack != NULL && sigaltstack(NULL, &current) == 0 && current.ss_sp == thread.signal_stack &&
	    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0)
		munmap(thread.signal_stack, SIGNAL_STACK);
	memset(&thread, 0, sizeof thread);
}

static void *map_stack(void) {
	void *stack = mmap(NULL, SIGNAL_STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
	if (stack == MAP_FAILED)
		return NULL;
	mprotect(stack, GUARD, PROT_NONE);
	return stack;
}

// UCX and Python's faulthandler install signal stacks that suit only their own handlers, so a
// smaller one is replaced.
static void prepare_thread(void) {
	pthread_setspecific(thread_end, &thread);
	stack_t current;
	if (sigaltstack(NULL, &current) != 0 || (!(current.ss_flags & SS_DISABLE) && current.ss_size >= SIGNAL_STACK))
		return;
	if (thread.signal_stack == NULL)
		thread.signal_stack = map_stack();
	if (thread.signal_stack != NULL)
		sigaltstack(&(stack_t){.ss_sp = thread.signal_stack, .ss_size = SIGNAL_STACK}, NULL);
}

// The linker sends Go's calls of pthread_create here. Go's own threads need the larger signal
// stack too, because Go does not let them block SIGCHLD and SIGPROF.
int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

struct start {
	void *(*function)(void *);
	void *argument;
};

static void *start_thread(void *allocated) {
	struct start start = *(struct start *)allocated;
	free(allocated);
	thread.in_go = 1;
	fesetenv(FE_DFL_ENV);
	prepare_thread();
	return start.function(start.argument);
}

int __wrap_pthread_create(pthread_t *id, const pthread_attr_t *attributes, void *(*function)(void *), void *argument) {
	struct start *start = malloc(sizeof *start);
	if (start == NULL)
		return EAGAIN;
	*start = (struct start){function, argument};
	int failure = __real_pthread_create(id, attributes, start_thread, start);
	if (failure != 0)
		free(start);
	return failure;
}

// The linker puts Go's constructor between these two.
__attribute__((constructor(101))) static void before_go(void) {
	pthread_key_create(&thread_end, end_thread);
	pthread_atfork(NULL, NULL, note_fork);
	getrlimit(RLIMIT_NOFILE, &host_files);
	signals_before_go();
}

__attribute__((constructor)) static void after_go(void) {
	if (!signals_after_go())
		return; // This is not a shared library, so Go starts later.
	// Go initializes its packages on another thread. Waiting for that keeps its setenv from racing
	// with the host's getenv.
	prepare_thread();
	goStarted();
	setrlimit(RLIMIT_NOFILE, &host_files); // Go has raised it, which would break the host's select.
}

void host_fail(const char *text, int cause) {
	free(thread.error);
	thread.error = strdup(text);
	thread.cause = cause;
}

const char *ckpt_error(void) { return thread.error != NULL ? thread.error : ""; }

int ckpt_errno(void) { return thread.cause; }

int host_enter(void) {
	if (forked) {
		host_fail("ckpt: this process is a fork of the one that loaded the library, and lacks the library's threads; "
		          "start it with exec or spawn instead", 0);
		return CKPT_ERR_USAGE;
	}
	if (thread.in_go) {
		host_fail("ckpt: a callback or signal handler cannot call the library during another call", 0);
		return CKPT_ERR_USAGE;
	}
	thread.in_go = 1;
	prepare_thread();
	signals_enter();
	// Go expects no traps, and the codecs are exact only with denormal numbers and the usual rounding.
	fegetenv(&thread.host_floats);
	fesetenv(FE_DFL_ENV);
	return 0;
}

int host_leave(int status) {
	fesetenv(&thread.host_floats);
	signals_leave();
	thread.in_go = 0;
	return status;
}

int host_in_go(void) { return thread.in_go; }
