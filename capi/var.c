//go:build !nompi

// This file builds variables. It calls no Go code, since programs build them in every step.
#include "var.h"

#include <string.h>

_Static_assert(sizeof(description) <= sizeof(ckpt_var), "the size of ckpt_var is part of the ABI");

static description *inside(ckpt_var *v) { return (description *)v; }

static ckpt_var build(description d) {
	ckpt_var v = {{0}};
	d.magic = MAGIC;
	*inside(&v) = d;
	return v;
}

static void copy_axes(int64_t *to, const int64_t *from, int axes) {
	memset(to, 0, CKPT_MAX_AXES * sizeof *to);
	if (from != NULL && axes > 0 && axes <= CKPT_MAX_AXES)
		memcpy(to, from, (size_t)axes * sizeof *to);
}

ckpt_var ckpt_array(const char *name, ckpt_type type, void *data, int axes, const int64_t *shape, const int64_t *offset,
                    const int64_t *size) {
	description d = {.kind = ARRAY, .name = name, .element = type, .data = data, .axes = axes};
	if (shape == NULL || offset == NULL || size == NULL)
		d.flags = NO_BOX;
	copy_axes(d.shape, shape, axes);
	copy_axes(d.offset, offset, axes);
	copy_axes(d.size, size, axes);
	return build(d);
}

ckpt_var ckpt_rows(const char *name, ckpt_type type, void **rows, int64_t *count) {
	return build((description){.kind = ROWS, .name = name, .element = type, .pointer = rows, .count = count});
}

ckpt_var ckpt_rows_in(const char *name, ckpt_type type, void *rows, int64_t capacity, int64_t *count) {
	return build((description){.kind = ROWS_IN, .name = name, .element = type, .data = rows, .capacity = capacity, .count = count});
}

ckpt_var ckpt_keyed(const char *name, ckpt_type type, const int64_t *ids, void *data, int64_t count) {
	return build((description){.kind = KEYED, .name = name, .element = type, .ids = ids, .data = data, .capacity = count});
}

ckpt_var ckpt_value(const char *name, ckpt_type type, void *value) {
	return build((description){.kind = VALUE, .name = name, .element = type, .data = value});
}

ckpt_var ckpt_string(const char *name, char *buffer, size_t capacity) {
	return build((description){.kind = STRING, .name = name, .element = CKPT_UINT8, .data = buffer, .capacity = (int64_t)capacity});
}

ckpt_var ckpt_text(const char *name, char **text, int64_t *length) {
	return build((description){.kind = TEXT, .name = name, .element = CKPT_UINT8, .pointer = (void **)text, .count = length});
}

ckpt_var ckpt_appended(const char *name, int fd) {
	return build((description){.kind = APPENDED, .name = name, .element = CKPT_UINT8, .fd = fd});
}

static ckpt_var flagged(ckpt_var v, enum flag flag) {
	inside(&v)->flags |= flag;
	return v;
}

ckpt_var ckpt_halo(ckpt_var array, const int64_t *low, const int64_t *high) {
	description *d = inside(&array);
	copy_axes(d->low, low, d->axes);
	copy_axes(d->high, high, d->axes);
	return flagged(array, HALO);
}

ckpt_var ckpt_owner(ckpt_var rows, int (*owner)(const void *row, void *context), void *context) {
	inside(&rows)->owner = owner;
	inside(&rows)->owner_context = context;
	return flagged(rows, OWNER);
}

ckpt_var ckpt_follow(ckpt_var rows, const char *lead) {
	inside(&rows)->lead = lead;
	return flagged(rows, FOLLOW);
}

ckpt_var ckpt_allocator(ckpt_var rows, void *(*resize)(int64_t count, void *context), void *context) {
	inside(&rows)->resize = resize;
	inside(&rows)->resize_context = context;
	return flagged(rows, ALLOCATOR);
}

ckpt_var ckpt_from(ckpt_var local, int old_rank) {
	inside(&local)->old_rank = old_rank;
	return flagged(local, FROM);
}

ckpt_var ckpt_record(ckpt_var var, int64_t index) {
	inside(&var)->record = index;
	return flagged(var, RECORD);
}

ckpt_var ckpt_tolerance(ckpt_var var, double bound) {
	inside(&var)->tolerance = bound;
	inside(&var)->flags &= ~RELATIVE;
	return flagged(var, TOLERANCE);
}

ckpt_var ckpt_relative_tolerance(ckpt_var var, double share) { return flagged(ckpt_tolerance(var, share), RELATIVE); }

ckpt_var ckpt_axes(ckpt_var var, const char *const *names) {
	inside(&var)->axis_names = names;
	return var;
}

ckpt_var ckpt_grid(ckpt_var array, const double *origin, const double *spacing) {
	inside(&array)->origin = origin;
	inside(&array)->spacing = spacing;
	return flagged(array, GRID);
}

ckpt_var ckpt_attrs(ckpt_var var, const char *const *attrs) {
	inside(&var)->attrs = attrs;
	return var;
}

ckpt_var ckpt_unpacked(ckpt_var var) { return flagged(var, UNPACKED); }
ckpt_var ckpt_sparse(ckpt_var array) { return flagged(array, SPARSE); }
ckpt_var ckpt_local(ckpt_var value) { return flagged(value, LOCAL); }
ckpt_var ckpt_optional(ckpt_var var) { return flagged(var, OPTIONAL); }
ckpt_var ckpt_partial(ckpt_var var) { return flagged(var, PARTIAL); }
ckpt_var ckpt_float32(ckpt_var var) { return flagged(var, FLOAT32); }
