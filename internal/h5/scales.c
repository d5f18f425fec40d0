// These are the two attributes that link datasets and their dimension scales.

#include <stddef.h>

#include "binding.h"

// write_list writes an attribute with one axis, and closes its type. It keeps the cause of a
// failure on the error stack, which every further call would clear.
static herr_t write_list(hid_t object, const char *name, hid_t type, const void *items, hsize_t count) {
	hid_t space = H5Screate_simple(1, &count, NULL);
	hid_t attribute = H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
	herr_t status = attribute < 0 ? -1 : H5Awrite(attribute, type, items);
	hid_t errors = H5Eget_current_stack();
	if (attribute >= 0 && H5Aclose(attribute) < 0)
		status = -1;
	H5Sclose(space);
	H5Tclose(type);
	H5Eset_current_stack(errors);
	return status;
}

herr_t ckpt_h5_list_scales(hid_t dataset, hobj_ref_t *scales, hsize_t count) {
	hvl_t lists[H5S_MAX_RANK];
	for (hsize_t i = 0; i < count; i++)
		lists[i] = (hvl_t){1, &scales[i]};
	return write_list(dataset, "DIMENSION_LIST", H5Tvlen_create(H5T_STD_REF_OBJ), lists, count);
}

herr_t ckpt_h5_list_users(hid_t scale, const ckpt_h5_user *users, hsize_t count) {
	hid_t type = H5Tcreate(H5T_COMPOUND, sizeof *users);
	H5Tinsert(type, "dataset", offsetof(ckpt_h5_user, dataset), H5T_STD_REF_OBJ);
	H5Tinsert(type, "dimension", offsetof(ckpt_h5_user, dimension), H5T_NATIVE_INT);
	return write_list(scale, "REFERENCE_LIST", type, users, count);
}
