package mpi

/*
#define _GNU_SOURCE
#include <link.h>
#include <string.h>

void __cxa_finalize(void *library);

// A library registers its exit handlers under the address of __dso_handle. That
// symbol is hidden, but it is a word of data that points to itself, and
// __cxa_finalize ignores any other such word.
static int finish_library(struct dl_phdr_info *library, size_t size, void *unused) {
	const char *name = strrchr(library->dlpi_name, '/');
	if (name == NULL || strncmp(name, "/libmpi", 7) != 0)
		return 0;
	for (int i = 0; i < library->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
			continue;
		ElfW(Addr) start = library->dlpi_addr + segment->p_vaddr;
		for (void **word = (void **)(start & -sizeof word); (ElfW(Addr))(word + 1) <= start + segment->p_filesz; word++)
			if (*word == word)
				__cxa_finalize(word);
	}
	return 0;
}

static void finish_mpi_libraries(void) { dl_iterate_phdr(finish_library, NULL); }
*/
import "C"

import "strings"

// runExitHandlers runs the C exit handlers of a finalized MPICH, which a Go program would skip.
// Recent versions of MPICH disconnect from the launcher only in those handlers. Without them, the
// launcher would treat the first rank that exits as crashed, and kill the others.
func runExitHandlers() {
	if strings.HasPrefix(Library(), "MPICH") {
		C.finish_mpi_libraries()
	}
}
