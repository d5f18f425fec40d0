#include <string.h>

#include "listing.h"

static herr_t add(ckpt_h5_names *names, const char *name) {
	size_t end = names->size + strlen(name) + 1;
	if (end > names->capacity) {
		char *larger = realloc(names->text, 2 * end);
		if (larger == NULL)
			return -1;
		names->text = larger;
		names->capacity = 2 * end;
	}
	strcpy(names->text + names->size, name);
	names->size = end;
	return 0;
}

static herr_t add_link(hid_t group, const char *name, const H5L_info_t *info, void *names) { return add(names, name); }

static herr_t add_attribute(hid_t object, const char *name, const H5A_info_t *info, void *names) { return add(names, name); }

herr_t ckpt_h5_list_links(hid_t group, ckpt_h5_names *names) { return H5Lvisit(group, H5_INDEX_NAME, H5_ITER_NATIVE, add_link, names); }

herr_t ckpt_h5_list_attributes(hid_t object, ckpt_h5_names *names) {
	return H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, add_attribute, names);
}

hobj_ref_t ckpt_h5_reference(hid_t object) {
	hobj_ref_t reference;
	return H5Rcreate(&reference, object, ".", H5R_OBJECT, -1) < 0 ? 0 : reference;
}
