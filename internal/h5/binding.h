#pragma once

#include <hdf5.h>

#if !H5_VERSION_GE(1, 10, 7)
#error "ckpt needs HDF5 1.10.7 or later"
#endif

enum {
	CKPT_H5_ZSTD = 32015, // the registered number of the filter
	CKPT_H5_HEAD = 4096,  // bytes before the data, for the superblock and the root group
};

// An image is the structure of a file, without the data in its middle.
typedef struct {
	unsigned char head[CKPT_H5_HEAD];
	unsigned char *tail; // what follows the data
	size_t capacity;     // of tail
	haddr_t data_end;
	haddr_t end;    // of all that is allocated
	haddr_t placed; // where the next raw data lies, or 0
} ckpt_h5_image;

// These silence the library's printing of errors, and restore it.
herr_t ckpt_h5_enter(void);
void ckpt_h5_leave(void);
// ckpt_h5_explain describes the last failure.
void ckpt_h5_explain(char *text, size_t size);
// ckpt_h5_need_zstd registers our filter, unless the process has one.
herr_t ckpt_h5_need_zstd(void);

hid_t ckpt_h5_open(const char *path, hid_t access);
hid_t ckpt_h5_driver(void);
// ckpt_h5_create creates a file in a zeroed image, one at a time.
hid_t ckpt_h5_create(ckpt_h5_image *image, haddr_t data_end, hid_t create, hid_t access);
herr_t ckpt_h5_write_text(hid_t attribute, hid_t type, const char *text);

// A user is an axis of a dataset, as its dimension scale lists it.
typedef struct {
	hobj_ref_t dataset;
	int dimension;
} ckpt_h5_user;

// These link a dataset to a scale for each of its axes, and a scale back to its users.
herr_t ckpt_h5_list_scales(hid_t dataset, hobj_ref_t *scales, hsize_t count);
herr_t ckpt_h5_list_users(hid_t scale, const ckpt_h5_user *users, hsize_t count);
