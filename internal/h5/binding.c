#include <stdio.h>

#include "binding.h"
#include "_cgo_export.h"

static H5E_auto2_t printer;
static void *printer_data;

herr_t ckpt_h5_enter(void) {
	if (H5open() < 0 || H5Eget_auto2(H5E_DEFAULT, &printer, &printer_data) < 0)
		return -1;
	return H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
}

void ckpt_h5_leave(void) { H5Eset_auto2(H5E_DEFAULT, printer, printer_data); }

typedef struct {
	const char *call, *cause;
} failure;

static herr_t note(unsigned depth, const H5E_error2_t *error, void *data) {
	failure *f = data;
	*(depth == 0 ? &f->call : &f->cause) = error->desc ? error->desc : "";
	return 0;
}

// The outermost entry of the stack says what failed, and the innermost why.
void ckpt_h5_explain(char *text, size_t size) {
	failure f = {"a call failed", NULL};
	H5Ewalk2(H5E_DEFAULT, H5E_WALK_DOWNWARD, note, &f);
	snprintf(text, size, f.cause ? "%s: %s" : "%s", f.call, f.cause);
}

static size_t zstd(unsigned flags, size_t count, const unsigned values[], size_t length, size_t *size, void **buffer) {
	return ckptZstdFilter((flags & H5Z_FLAG_REVERSE) != 0, length, size, buffer);
}

herr_t ckpt_h5_need_zstd(void) {
	static const H5Z_class2_t filter = {H5Z_CLASS_T_VERS, CKPT_H5_ZSTD, 1, 1, "Zstandard", NULL, NULL, zstd};
	return H5Zfilter_avail(CKPT_H5_ZSTD) > 0 ? 0 : H5Zregister(&filter);
}

hid_t ckpt_h5_open(const char *path, hid_t access) { return H5Fopen(path, H5F_ACC_RDONLY, access); }

herr_t ckpt_h5_write_text(hid_t attribute, hid_t type, const char *text) { return H5Awrite(attribute, type, &text); }
