// A description is what a ckpt_var holds. var.c builds it, and var.go turns it into a variable.
#pragma once
#include "ckpt.h"

enum kind { ARRAY = 1, ROWS, ROWS_IN, KEYED, VALUE, STRING, TEXT, APPENDED };

enum flag {
	HALO = 1 << 0,
	SPARSE = 1 << 1,
	OWNER = 1 << 2,
	FOLLOW = 1 << 3,
	ALLOCATOR = 1 << 4,
	LOCAL = 1 << 5,
	FROM = 1 << 6,
	OPTIONAL = 1 << 7,
	PARTIAL = 1 << 8,
	FLOAT32 = 1 << 9,
	NO_BOX = 1 << 10, // the shape, the offset or the size was NULL
	UNPACKED = 1 << 11,
	RECORD = 1 << 12,
	GRID = 1 << 13,
	TOLERANCE = 1 << 14,
	RELATIVE = 1 << 15, // the tolerance is a share of the range
};

// MAGIC tells a variable that was built from memory that never was.
enum { MAGIC = 0x636b7074 };

typedef struct __attribute__((may_alias)) {
	int magic, kind, flags;
	ckpt_type element;
	const char *name;

	void *data;       // of all kinds but these two
	void **pointer;   // of ROWS and TEXT
	int64_t *count;   // of ROWS, ROWS_IN and TEXT
	int64_t capacity; // the elements at data, for ROWS_IN, KEYED and STRING
	const int64_t *ids;
	int fd; // of APPENDED
	int64_t record;

	int axes, old_rank;
	int64_t shape[CKPT_MAX_AXES], offset[CKPT_MAX_AXES], size[CKPT_MAX_AXES], low[CKPT_MAX_AXES], high[CKPT_MAX_AXES];

	const char *lead;
	int (*owner)(const void *, void *);
	void *owner_context;
	void *(*resize)(int64_t, void *);
	void *resize_context;

	const char *const *axis_names, *const *attrs;
	const double *origin, *spacing;

	double tolerance;
} description;

// Go cannot call a pointer to a C function.
static inline int call_owner(const description *d, const void *row) { return d->owner(row, d->owner_context); }
static inline void *call_resize(const description *d, int64_t count) { return d->resize(count, d->resize_context); }
