//go:build !nompi

#include "_cgo_export.h"
#include "host.h"

// ckpt_private_invalid returns a variable that fails, on every rank, with the given reason. It is private to
// the Fortran module and the Python package, which find mistakes that a ckpt_var cannot express.
ckpt_var ckpt_private_invalid(const char *name, char *reason) {
	ckpt_type type;
	return ckpt_value(name, CALL(goInvalidType(reason, &type)) == 0 ? type : 0, NULL);
}
