// This file keeps the protected regions, and saves each as a file of its rank.
//
// Variables would spare a copy, but they need collective calls. In VeloC each rank has ids of its
// own, and saves or recovers them whenever it likes.
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "layer.h"

#define FILE_NAME "regions/%d"

static struct region {
	int id;
	char *data;
	size_t size;
	bool bad;
} *regions;
static size_t region_count;

static struct region *find(int id) {
	for (size_t i = 0; i < region_count; i++)
		if (regions[i].id == id)
			return &regions[i];
	return NULL;
}

// A bad region is registered too, so that checkpoints fail until the program mends it. They would
// otherwise lack it, or hold the memory that had its id before.
static bool protect(int id, void *data, size_t count, size_t base_size) {
	size_t size;
	bool bad = __builtin_mul_overflow(count, base_size, &size) || (data == NULL && size > 0);
	struct region *r = find(id);
	if (r == NULL) {
		if ((r = reallocarray(regions, region_count + 1, sizeof *r)) == NULL)
			return fail("out of memory");
		regions = r;
		r += region_count++;
	}
	*r = (struct region){id, data, size, bad};
	return !bad || fail("VELOC_Mem_protect: region %d cannot have %zu elements of %zu bytes at %p", id, count, base_size, data);
}

int VELOC_Mem_protect(int id, void *ptr, size_t count, size_t base_size) {
	return protect(id, ptr, count, base_size) ? VELOC_SUCCESS : VELOC_FAILURE;
}

int VELOC_Mem_unprotect(int id) {
	struct region *r = find(id);
	if (r == NULL) {
		fail("VELOC_Mem_unprotect: region %d is not protected", id);
		return VELOC_FAILURE;
	}
	*r = regions[--region_count];
	return VELOC_SUCCESS;
}

bool have_regions(void) { return region_count > 0; }

void forget_regions(void) {
	free(regions);
	regions = NULL, region_count = 0;
}

static bool well_formed(struct selection which) {
	if (which.mode < VELOC_CKPT_ALL || which.mode > VELOC_CKPT_REST)
		return fail("%d is not a mode of selection", which.mode);
	return which.mode == VELOC_CKPT_ALL || which.count == 0 || (which.count > 0 && which.ids != NULL) ||
	       fail("there is no list of %d ids at %p", which.count, (const void *)which.ids);
}

static bool selected(struct selection which, int id) {
	for (int i = 0; which.mode != VELOC_CKPT_ALL && i < which.count; i++)
		if (which.ids[i] == id)
			return which.mode == VELOC_CKPT_SOME;
	return which.mode != VELOC_CKPT_SOME;
}

// transfer writes or reads the first bytes of a region. A bad pointer is an error here, and no crash.
static bool transfer(const struct region *r, size_t size, const char *path, bool saving) {
	int fd = open(path, O_CLOEXEC | (saving ? O_WRONLY | O_CREAT | O_TRUNC : O_RDONLY), 0600);
	bool ok = fd >= 0;
	for (size_t done = 0; ok && done < size;) {
		errno = EIO; // for a file that ends too soon
		ssize_t n = saving ? write(fd, r->data + done, size - done) : read(fd, r->data + done, size - done);
		ok = n > 0 || errno == EINTR;
		done += n > 0 ? n : 0;
	}
	if (fd >= 0 && close(fd) != 0)
		ok = false;
	return ok || fail("cannot %s region %d (%s): %m", saving ? "save" : "recover", r->id, path);
}

bool save_regions(struct store *s, struct selection which) {
	if (!well_formed(which))
		return false;
	for (int i = 0; which.mode == VELOC_CKPT_SOME && i < which.count; i++)
		if (find(which.ids[i]) == NULL)
			return fail("region %d is not protected", which.ids[i]);
	for (size_t i = 0; i < region_count; i++) {
		if (!selected(which, regions[i].id))
			continue;
		if (regions[i].bad)
			return fail("cannot save region %d, since its VELOC_Mem_protect has failed", regions[i].id);
		char name[32];
		sprintf(name, FILE_NAME, regions[i].id);
		const char *path = store_path(s, name);
		if (path == NULL || !transfer(&regions[i], regions[i].size, path, true))
			return false;
	}
	return true;
}

int64_t saved_size(struct store *s, int id) {
	char name[32];
	const char *path;
	struct stat info;
	sprintf(name, FILE_NAME, id);
	if (ckpt_path(s->handle, name, &path) != CKPT_OK)
		fail("the checkpoint has no region %d", id);
	else if (stat(path, &info) != 0)
		fail("cannot recover region %d (%s): %m", id, path);
	else
		return info.st_size;
	return -1;
}

// each_saved checks that the selected regions of the checkpoint fit, and reads them if load is set.
static bool each_saved(struct store *s, struct selection which, bool load) {
	ckpt_file file;
	bool any = false;
	for (int i = 0, id; ckpt_file_at(s->handle, i, &file) == CKPT_OK; i++) {
		if (sscanf(file.name, FILE_NAME, &id) != 1)
			continue;
		any = true;
		if (!selected(which, id))
			continue;
		const struct region *r = find(id);
		int64_t size = saved_size(s, id);
		if (r == NULL || r->bad)
			return fail("the checkpoint has region %d, which is not protected", id);
		if (size > 0 && (size_t)size > r->size)
			return fail("region %d is too small: it has %zu bytes, and the checkpoint has %lld", id, r->size, (long long)size);
		if (size < 0 || (load && !transfer(r, size, file.path, false)))
			return false;
	}
	return any || region_count == 0 || fail("the checkpoint has no regions");
}

bool recover_regions(struct store *s, struct selection which) {
	if (!well_formed(which))
		return false;
	for (int i = 0; which.mode == VELOC_RECOVER_SOME && i < which.count; i++)
		if (saved_size(s, which.ids[i]) < 0)
			return false;
	return each_saved(s, which, false) && each_saved(s, which, true);
}
