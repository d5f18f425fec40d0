//go:build !nompi

// This file has the functions of ckpt.h that Go implements. Go has no const, hence the casts.
#undef CKPT_NO_MPI
#include "../mpi/handles.h"
#include "_cgo_export.h"
#include "host.h"

#define ID(store) ((uintptr_t)(store))
#define VARS(vars) ((ckpt_var *)(vars))

// CLEAR gives a result its value for the case that the call fails.
#define CLEAR(result) ((result) != NULL ? (void)(*(result) = 0) : (void)0)

ckpt_type ckpt_vector(ckpt_type element, int64_t length) {
	ckpt_type type;
	return CALL(goVector(element, length, &type)) == 0 ? type : 0;
}

ckpt_type ckpt_struct(size_t size, const ckpt_field *fields, int count) {
	ckpt_type type;
	return CALL(goStruct(size, (ckpt_field *)fields, count, &type)) == 0 ? type : 0;
}

const char *ckpt_type_json(ckpt_type type) {
	char *text;
	return CALL(goTypeJSON(type, &text)) == 0 ? text : NULL;
}

int ckpt_open(MPI_Comm comm, const char *dir, const char *const *options, ckpt_store **store) {
	CLEAR(store);
	// MPI_Comm_c2f would end the process if MPI were not running.
	int status = CALL(goCheckMPI());
	return status != 0 ? status : ckpt_open_handle(comm ? MPI_Comm_c2f(comm) : MPI_Comm_c2f(MPI_COMM_NULL), dir, options, store);
}

int ckpt_open_handle(int32_t comm, const char *dir, const char *const *options, ckpt_store **store) {
	uintptr_t id = 0;
	int status = CALL(goOpen(comm, (char *)dir, (char **)options, store != NULL ? &id : NULL));
	if (store != NULL)
		*store = (ckpt_store *)id;
	return status;
}

int ckpt_close(ckpt_store *store) { return CALL(goClose(ID(store))); }

int ckpt_save(ckpt_store *store, int64_t step, const ckpt_var *vars, int count) {
	return CALL(goSave(ID(store), step, VARS(vars), count));
}

int ckpt_save_async(ckpt_store *store, int64_t step, const ckpt_var *vars, int count) {
	return CALL(goSaveAsync(ID(store), step, VARS(vars), count));
}

int ckpt_wait(ckpt_store *store) { return CALL(goWait(ID(store))); }

int ckpt_flush(ckpt_store *store) { return CALL(goFlush(ID(store))); }

int ckpt_tick(ckpt_store *store, int64_t step, const ckpt_var *vars, int count, int *stop) {
	CLEAR(stop);
	return CALL(goTick(ID(store), step, VARS(vars), count, stop));
}

int ckpt_due(ckpt_store *store, int64_t step, int *due, int *stop) {
	CLEAR(due);
	CLEAR(stop);
	return CALL(goDue(ID(store), step, due, stop));
}

int ckpt_restore(ckpt_store *store, const ckpt_var *vars, int count, int64_t *step) {
	return CALL(goRestore(ID(store), VARS(vars), count, step));
}

int ckpt_import(ckpt_store *store, const char *path, const ckpt_var *vars, int count) {
	return CALL(goImport(ID(store), (char *)path, VARS(vars), count));
}

int ckpt_restore_begin(ckpt_store *store, ckpt_checkpoint *checkpoint) { return CALL(goRestoreBegin(ID(store), checkpoint)); }

int ckpt_inquire(ckpt_store *store, const char *name, ckpt_info *info) { return CALL(goInquire(ID(store), (char *)name, info)); }

int ckpt_inquire_at(ckpt_store *store, int index, ckpt_info *info) { return CALL(goInquireAt(ID(store), index, info)); }

int ckpt_read(ckpt_store *store, const ckpt_var *vars, int count) { return CALL(goRead(ID(store), VARS(vars), count)); }

int ckpt_read_ids(ckpt_store *store, const char *name, const int64_t **ids, int64_t *count) {
	return CALL(goReadIDs(ID(store), (char *)name, (int64_t **)ids, count));
}

int ckpt_restore_end(ckpt_store *store, int status) { return CALL(goRestoreEnd(ID(store), status)); }

int ckpt_save_begin(ckpt_store *store, int64_t step) { return CALL(goSaveBegin(ID(store), step)); }

int ckpt_path(ckpt_store *store, const char *name, const char **path) {
	CLEAR(path);
	return CALL(goPath(ID(store), (char *)name, (char **)path));
}

int ckpt_save_end(ckpt_store *store, int status, const ckpt_var *vars, int count) {
	return CALL(goSaveEnd(ID(store), status, VARS(vars), count));
}

int ckpt_read_files(ckpt_store *store, const int *old_ranks, int count) {
	return CALL(goReadFiles(ID(store), (int *)old_ranks, count));
}

int ckpt_file_at(ckpt_store *store, int index, ckpt_file *file) { return CALL(goFileAt(ID(store), index, file)); }
