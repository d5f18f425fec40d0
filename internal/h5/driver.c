// A file driver that keeps a file's structure in memory. It gives raw data the
// addresses that the caller has chosen, and drops what is written there.

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "binding.h"

static ckpt_h5_image *image; // the process-wide mutex guards it

static H5FD_t *image_open(const char *name, unsigned flags, hid_t access, haddr_t limit) { return calloc(1, sizeof(H5FD_t)); }

static herr_t image_close(H5FD_t *file) {
	free(file);
	return 0;
}

// Without features, the library neither pools allocations nor buffers writes.
static herr_t image_query(const H5FD_t *file, unsigned long *features) {
	*features = 0;
	return 0;
}

static haddr_t image_end(const H5FD_t *file, H5FD_mem_t type) { return image->end; }

static herr_t image_set_end(H5FD_t *file, H5FD_mem_t type, haddr_t end) {
	if (end > image->data_end + image->capacity) {
		size_t capacity = 2 * (end - image->data_end);
		unsigned char *tail = realloc(image->tail, capacity);
		if (!tail)
			return -1;
		memset(tail + image->capacity, 0, capacity - image->capacity);
		image->tail = tail;
		image->capacity = capacity;
	}
	image->end = end;
	return 0;
}

static haddr_t image_alloc(H5FD_t *file, H5FD_mem_t type, hid_t transfer, hsize_t size) {
	haddr_t address = image->placed;
	if (type == H5FD_MEM_DRAW && address) {
		image->placed = 0;
		return address;
	}
	address = image->end;
	return image_set_end(file, type, address + size) < 0 ? HADDR_UNDEF : address;
}

// locate returns the memory of a range, or NULL if it is not all structure.
static unsigned char *locate(haddr_t address, size_t size) {
	if (address + size <= CKPT_H5_HEAD)
		return image->head + address;
	if (address >= image->data_end && address + size <= image->data_end + image->capacity)
		return image->tail + (address - image->data_end);
	return NULL;
}

static herr_t image_read(H5FD_t *file, H5FD_mem_t type, hid_t transfer, haddr_t address, size_t size, void *buffer) {
	unsigned char *memory = locate(address, size);
	if (!memory)
		return -1;
	memcpy(buffer, memory, size);
	return 0;
}

static herr_t image_write(H5FD_t *file, H5FD_mem_t type, hid_t transfer, haddr_t address, size_t size, const void *buffer) {
	unsigned char *memory = locate(address, size);
	if (!memory)
		return type == H5FD_MEM_DRAW && address >= CKPT_H5_HEAD && address + size <= image->data_end ? 0 : -1;
	memcpy(memory, buffer, size);
	return 0;
}

hid_t ckpt_h5_driver(void) {
	static const H5FD_class_t driver = {
#ifdef H5FD_CLASS_VERSION
		.version = H5FD_CLASS_VERSION,
		.value = 467, // from the range for private drivers; no file records it
#endif
		.name = "ckpt",
		.maxaddr = INT64_MAX,
		.fc_degree = H5F_CLOSE_STRONG,
		.open = image_open,
		.close = image_close,
		.query = image_query,
		.alloc = image_alloc,
		.get_eoa = image_end,
		.set_eoa = image_set_end,
		.get_eof = image_end,
		.read = image_read,
		.write = image_write,
		.fl_map = H5FD_FLMAP_DICHOTOMY,
	};
	return H5FDregister(&driver);
}

hid_t ckpt_h5_create(ckpt_h5_image *empty, haddr_t data_end, hid_t create, hid_t access) {
	image = empty;
	image->data_end = data_end;
	hid_t file = H5Fcreate("ckpt-image", H5F_ACC_TRUNC, create, access);
	image->end = data_end; // all else follows the data
	return file;
}
