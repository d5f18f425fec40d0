// Usage: described DIR. It saves what TestDescriptions expects.
#include "check.h"

#define TEXTS(...) ((const char *[]){__VA_ARGS__, NULL})

int main(int argc, char **argv) {
	MPI_Init(&argc, &argv);
	ckpt_store *store;
	OK(ckpt_open(MPI_COMM_WORLD, argv[1], NULL, &store));
	double u[2][3] = {{0}}, origin[] = {10, 0.5}, spacing[] = {-2, 0.25};
	int64_t shape[] = {2, 3}, offset[] = {0, 0};
	ckpt_var plain = ckpt_array("u", CKPT_FLOAT64, u, 2, shape, offset, shape);
	ckpt_var v = ckpt_attrs(plain, TEXTS("units"));
	FAILS(ckpt_tick(store, 1, &v, 1, NULL), CKPT_ERR_MISMATCH, "name=text");
	v = ckpt_grid(plain, origin, NULL);
	FAILS(ckpt_save(store, 1, &v, 1), CKPT_ERR_MISMATCH, "a spacing");
	v = ckpt_attrs(ckpt_grid(ckpt_axes(plain, TEXTS("y", "x")), origin, spacing), TEXTS("units=m/s", "note=a=b"));
	OK(ckpt_save(store, 1, &v, 1));
	OK(ckpt_close(store));
	return MPI_Finalize();
}
