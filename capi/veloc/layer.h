// What the files of the layer for VeloC share. The conventions are those of compat.h.
#ifndef LAYER_H
#define LAYER_H

#include "compat.h"

#pragma GCC visibility push(default)
#include "veloc.h"
#pragma GCC visibility pop

// ---- config.c ----

// Rank 0 fills it, and shares its bytes.
extern struct config {
	char persistent[PATH_MAX];
	struct options options;
	bool sync;
	long flush_seconds; // 0 to flush every checkpoint, and negative for none
} config;

// It is collective.
bool configure(const char *path);

// ---- regions.c ----

struct selection {
	int mode;
	const int *ids;
	int count;
};

bool save_regions(struct store *s, struct selection which);
bool recover_regions(struct store *s, struct selection which);

// Returns the saved bytes of a region, or -1.
int64_t saved_size(struct store *s, int id);

bool have_regions(void);
void forget_regions(void);

#endif
