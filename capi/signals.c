// This file shares the process's signals between the host program and Go.
//
// Left alone, Go would take the fault signals when the library is loaded, so that MPI no longer
// installs its backtraces. It would also displace the host's handlers of the signals that stop a
// job, and let any handler overflow the small stack of a goroutine.
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>

#include "host.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// host has the host's action for each signal that ckpt handles in its place.
static struct sigaction host[NSIG];

static int is_function(const struct sigaction *a) { return a->sa_handler != SIG_DFL && a->sa_handler != SIG_IGN; }

// run_host runs the host's handler as the kernel would.
static void run_host(int sig, siginfo_t *info, void *context) {
	struct sigaction a = host[sig];
	if (a.sa_flags & SA_RESETHAND)
		host[sig].sa_handler = SIG_DFL;
	if (a.sa_flags & SA_SIGINFO)
		a.sa_sigaction(sig, info, context);
	else
		a.sa_handler(sig);
}

// ---- Faults ----

// Go needs its handlers of these to turn a fault in its own code into an error, as when someone
// truncates a file that it has mapped. It passes other faults to the handler that it found at its start.
static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE};
enum { FAULTS = sizeof faults / sizeof *faults };
static struct sigaction go_fault[NSIG], host_pipe;
static sigset_t host_mask;

static void on_host_fault(int sig, siginfo_t *info, void *context) {
	if (is_function(&host[sig])) {
		run_host(sig, info, context);
		return;
	}
	sigaction(sig, &host[sig], NULL);
	raise(sig);
}

void signals_before_go(void) {
	struct sigaction forward = {.sa_sigaction = on_host_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
	for (int i = 0; i < FAULTS; i++)
		sigaction(faults[i], &forward, &host[faults[i]]);
	sigaction(SIGPIPE, NULL, &host_pipe);
	// Go's threads inherit this mask, so the host's signals go to the host's threads.
	sigset_t all;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &host_mask);
}

// It gives the host its handlers back until a store is opened, and returns whether Go has started.
int signals_after_go(void) {
	for (int i = 0; i < FAULTS; i++)
		sigaction(faults[i], &host[faults[i]], &go_fault[faults[i]]);
	sigaction(SIGPIPE, &host_pipe, NULL);
	pthread_sigmask(SIG_SETMASK, &host_mask, NULL);
	return go_fault[SIGSEGV].sa_sigaction != on_host_fault;
}

// A backtrace cannot get past Go's handler, so the host's own faults avoid that.
static void on_fault(int sig, siginfo_t *info, void *context) {
	(host_in_go() ? go_fault[sig].sa_sigaction : on_host_fault)(sig, info, context);
}

static void take_faults(void) {
	for (int i = 0; i < FAULTS; i++) {
		struct sigaction a = go_fault[faults[i]];
		a.sa_sigaction = on_fault;
		sigaction(faults[i], NULL, &host[faults[i]]);
		sigaction(faults[i], &a, NULL);
	}
}

// It acts only once, because a handler that the host installs later may pass faults back to on_fault.
void host_take_faults(void) {
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, take_faults);
}

// ---- Warnings that the job is about to end ----

static int catchers[NSIG];
static atomic_uint caught[NSIG];

static void on_warning(int sig, siginfo_t *info, void *context) {
	static THREAD_LOCAL uint64_t running; // The host's handler may pass the signal back to this one.
	uint64_t bit = 1ULL << (sig - 1);
	caught[sig]++;
	if (!is_function(&host[sig]) || running & bit)
		return;
	running |= bit;
	run_host(sig, info, context);
	running &= ~bit;
}

// take_warning puts on_warning in front of the current action.
static void take_warning(int sig, const struct sigaction *current) {
	if (current->sa_sigaction == on_warning)
		return;
	host[sig] = *current;
	// The host's handler keeps its mask, and interrupts system calls if it did before.
	int restart = is_function(current) ? current->sa_flags & SA_RESTART : SA_RESTART;
	struct sigaction a = {.sa_sigaction = on_warning, .sa_mask = current->sa_mask, .sa_flags = SA_SIGINFO | SA_ONSTACK | restart};
	sigaction(sig, &a, NULL);
}

void host_catch(int sig) {
	struct sigaction current;
	pthread_mutex_lock(&lock);
	if (catchers[sig]++ == 0 && sigaction(sig, NULL, &current) == 0)
		take_warning(sig, &current);
	pthread_mutex_unlock(&lock);
}

void host_release(int sig) {
	struct sigaction current;
	pthread_mutex_lock(&lock);
	if (--catchers[sig] == 0 && sigaction(sig, NULL, &current) == 0 && current.sa_sigaction == on_warning)
		sigaction(sig, &host[sig], NULL);
	pthread_mutex_unlock(&lock);
}

unsigned host_caught(int sig) { return caught[sig]; }

// ---- Each call ----

// These would end the process if a write of the library met a broken pipe or a limit on the size
// of files. They are blocked during a call, so that the write only fails.
static const int write_failures[] = {SIGPIPE, SIGXFSZ};
enum { WRITE_FAILURES = sizeof write_failures / sizeof *write_failures };
static THREAD_LOCAL char host_blocks[WRITE_FAILURES];

void signals_leave(void) {
	sigset_t ours;
	sigemptyset(&ours);
	for (int i = 0; i < WRITE_FAILURES; i++)
		if (!host_blocks[i])
			sigaddset(&ours, write_failures[i]);
	while (sigtimedwait(&ours, NULL, &(struct timespec){0}) > 0 || errno == EINTR)
		continue;
	pthread_sigmask(SIG_UNBLOCK, &ours, NULL);
}

void signals_enter(void) {
	sigset_t ours, before;
	sigemptyset(&ours);
	for (int i = 0; i < WRITE_FAILURES; i++)
		sigaddset(&ours, write_failures[i]);
	pthread_sigmask(SIG_BLOCK, &ours, &before);
	for (int i = 0; i < WRITE_FAILURES; i++)
		host_blocks[i] = (char)sigismember(&before, write_failures[i]);

	// The host may have installed handlers since the last call.
	pthread_mutex_lock(&lock);
	for (int sig = 1; sig < NSIG; sig++) {
		struct sigaction a;
		if (sigaction(sig, NULL, &a) != 0)
			continue;
		if (catchers[sig] > 0) {
			take_warning(sig, &a);
		} else if (is_function(&a) && !(a.sa_flags & SA_ONSTACK)) {
			a.sa_flags |= SA_ONSTACK;
			sigaction(sig, &a, NULL);
		}
	}
	pthread_mutex_unlock(&lock);
}
