// These functions keep the Go runtime and the host program out of each other's way.
#pragma once
#include <stdint.h>

#include "ckpt.h"

// host_enter readies the calling thread for Go code, and returns 0 or CKPT_ERR_USAGE. After 0,
// host_leave must follow, which returns its argument.
int host_enter(void);
int host_leave(int status);

// CALL runs a call of Go code that returns a status. Nothing calls Go in any other way.
#define CALL(call) (host_enter() != 0 ? CKPT_ERR_USAGE : host_leave(call))

// host_fail sets what ckpt_error and ckpt_errno return on the calling thread.
void host_fail(const char *text, int cause);

// host_catch counts each arrival of a signal, besides running the host's handler, until as many
// calls of host_release have followed. host_caught returns the count.
void host_catch(int sig);
void host_release(int sig);
unsigned host_caught(int sig);

// host_take_faults lets Go see the faults of its own code from now on. Call it once MPI has
// started, since MPI installs its backtraces only if it finds no handler.
void host_take_faults(void);

// The rest is between host.c and signals.c.

// THREAD_LOCAL variables are safe to use in a signal handler.
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

int host_in_go(void);
void signals_before_go(void);
int signals_after_go(void);
void signals_enter(void);
void signals_leave(void);
