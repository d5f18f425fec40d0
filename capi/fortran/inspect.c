// This file reads array descriptors. Fortran's own is_contiguous will not do, because gfortran's
// says yes to a component of an array of structures, such as p%mass.
#include <ISO_Fortran_binding.h>
#include <stdbool.h>
#include <stdint.h>

// It matches the type memory of c.f90.
struct memory {
	void *address;
	int64_t bytes, extents[15];
	int rank;
	bool contiguous;
};

__attribute__((visibility("hidden"))) void ckpt_inspect(const CFI_cdesc_t *data, struct memory *m) {
	*m = (struct memory){.address = data->base_addr, .bytes = (int64_t)data->elem_len, .rank = data->rank};
	int64_t stride = m->bytes;
	bool gaps = false;
	for (int i = 0; i < m->rank; i++) {
		m->extents[i] = data->dim[i].extent > 0 ? data->dim[i].extent : 0;
		// The first stride matters even for one element: for p%mass, gfortran passes the address of p.
		gaps |= (i == 0 || m->extents[i] > 1) && data->dim[i].sm != stride;
		stride *= m->extents[i];
	}
	m->contiguous = !gaps || stride == 0;
}
