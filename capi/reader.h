// These are the arguments of the functions in reader.c. python/src/ckpt/_library.py repeats them.
#pragma once
#include <stdint.h>

// A reader_axis is a slicer.Axis. The list may be NULL.
typedef struct {
	int64_t start, step, len;
	const int64_t *list;
} reader_axis;

// A reader_selection is a slicer.Selection.
typedef struct {
	int64_t array, axis_count;
	const reader_axis *axes;
	reader_axis parts;
	int64_t width, mask;
} reader_selection;
