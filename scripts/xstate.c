// guest.sh preloads this into the user-mode kernel. Linux takes a traced process's vector
// registers only as a whole, and the guest kernel knows too few of them on a processor with AMX.
// This pads its request with zeros. No process of the guest is allowed to use the missing ones.
#define _GNU_SOURCE
#include <cpuid.h>
#include <dlfcn.h>
#include <elf.h>
#include <linux/ptrace.h>
#include <string.h>
#include <sys/uio.h>

static long (*next)(int, int, void *, void *);
static unsigned size; // of all the registers

__attribute__((constructor)) static void init(void) {
	unsigned unused;
	next = dlsym(RTLD_NEXT, "ptrace");
	__get_cpuid_count(0xd, 0, &unused, &size, &unused, &unused);
}

long ptrace(int request, int pid, void *address, void *data) {
	static char padded[1 << 16]; // The guest has one CPU, and small stacks.
	const struct iovec *given = data;
	if (request != PTRACE_SETREGSET || address != (void *)NT_X86_XSTATE || given->iov_len >= size || size > sizeof padded)
		return next(request, pid, address, data);
	memcpy(padded, given->iov_base, given->iov_len);
	return next(request, pid, address, &(struct iovec){padded, size});
}
