/*
 * ckpt saves and restores the state of an MPI program, on any number of ranks.
 *
 *	ckpt_store *store;
 *	ckpt_open(MPI_COMM_WORLD, "run/checkpoints", NULL, &store);
 *	ckpt_var vars[] = {
 *		ckpt_array("u", CKPT_FLOAT64, u, 3, shape, offset, size),
 *		ckpt_value("time", CKPT_FLOAT64, &t),
 *	};
 *	int status = ckpt_restore(store, vars, 2, &step);
 *	while (step < last && !stop) {
 *		advance();
 *		ckpt_tick(store, ++step, vars, 2, &stop);
 *	}
 *	ckpt_close(store);
 *
 * Every call that returns an int returns 0 or a CKPT_ERR_ code, and ckpt_error has the text.
 *
 * A collective call is one that all ranks of the store make in the same order. It returns the
 * same code on all of them. A local call involves no other rank. A store serves one thread at a
 * time. Below MPI_THREAD_MULTIPLE, that is the thread that started MPI.
 *
 * A pointer through which a call returns something may be NULL, except that of ckpt_open.
 * docs/c.md is the manual.
 */
#ifndef CKPT_H
#define CKPT_H

#ifndef CKPT_NO_MPI /* which leaves out ckpt_open, for bindings that are compiled without mpi.h */
#include <mpi.h>
#endif
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Errors ---- */

enum {
	CKPT_OK = 0,
	CKPT_ERR_NO_CHECKPOINT = 1, /* Nothing was ever committed to the store: it is a fresh start. */
	CKPT_ERR_CORRUPT = 2,       /* Stored bytes are missing, or fail their checksum. */
	CKPT_ERR_MISMATCH = 3,      /* A variable is invalid, or does not fit the others or the checkpoint. */
	CKPT_ERR_VERSION = 4,       /* A newer release wrote the checkpoint. */
	CKPT_ERR_LOCKED = 5,        /* Another job is writing the store. */
	CKPT_ERR_EXISTS = 6,        /* The store has checkpoints that were not restored. See the option fresh. */
	CKPT_ERR_SKIP = 7,          /* Pass it to ckpt_restore_end, to be offered the checkpoint before. */
	CKPT_ERR_AGAIN = 8,         /* ckpt_restore_end or ckpt_save_end asks you to begin again. */
	CKPT_ERR_CANCELLED = 9,     /* Some rank gave up a restore or a save between its begin and its end. */
	CKPT_ERR_NOT_FOUND = 10,    /* The checkpoint has no variable or restored file of that name or index. */
	CKPT_ERR_SYSTEM = 11,       /* The operating system has refused. ckpt_errno says why. */
	CKPT_ERR_RANK_FAILED = 12,  /* A rank has died, under an MPI that tolerates that. */
	CKPT_ERR_USAGE = 13,        /* The call is not possible here, as on a closed store. It has reached no other rank. */
	CKPT_ERR_OTHER = 14         /* Anything else, such as a bad setting. */
};

/* Returns the text of the calling thread's last error, which is valid until its next one. It is local. */
const char *ckpt_error(void);

/* Returns the errno behind the calling thread's last error, such as ENOSPC, or 0. It is local. */
int ckpt_errno(void);

/* ---- Element types ---- */

/*
 * A ckpt_type is the type of a variable's elements. A restore may widen numbers, and matches the
 * fields of structs by name.
 *
 * The functions that build a type are local, and never fail: the call that takes a variable of
 * that type reports what is wrong. Equal types have the same handle, and none needs to be freed.
 */
typedef int32_t ckpt_type;

enum {
	CKPT_BOOL = 1, /* one byte, 0 or 1 */
	CKPT_INT8, CKPT_INT16, CKPT_INT32, CKPT_INT64,
	CKPT_UINT8, CKPT_UINT16, CKPT_UINT32, CKPT_UINT64,
	CKPT_FLOAT32, CKPT_FLOAT64,
	CKPT_COMPLEX64, CKPT_COMPLEX128 /* two floats, two doubles */
};

/* Returns the type of a C array, such as double[3]. */
ckpt_type ckpt_vector(ckpt_type element, int64_t length);

typedef struct ckpt_field {
	const char *name;
	size_t offset;
	ckpt_type type;
	int optional; /* If it is not 0 and the checkpoint lacks the field, a restore sets the field to zero. */
} ckpt_field;

/* Initializes a ckpt_field, as in CKPT_FIELD(struct particle, mass, CKPT_FLOAT64). */
#define CKPT_FIELD(structure, member, type) {#member, offsetof(structure, member), (type), 0}

/*
 * Returns the type of a struct of the given size. Bytes outside the fields count as padding,
 * which a restore may overwrite. So the struct must hold no pointers.
 */
ckpt_type ckpt_struct(size_t size, const ckpt_field *fields, int count);

/* Describes a type in the JSON form of docs/types.md, or returns NULL if it is invalid. The text stays valid. */
const char *ckpt_type_json(ckpt_type type);

/* ---- Variables ---- */

/*
 * A ckpt_var names a part of the program's state, and points to its memory. The same variable
 * serves for saving and for restoring, and variables are matched by name.
 *
 * A variable holds copies of its shape, offset, size and halo. Everything else, even its name, it
 * only points to. So build it again after its data has moved, as in a swap of buffers.
 *
 * The functions that build a variable are local, take nanoseconds, and never fail: the call that
 * takes the variable reports what is wrong, on every rank. No variable needs to be freed.
 */
typedef struct ckpt_var {
	int64_t opaque[112];
} ckpt_var;

#define CKPT_MAX_AXES 16

/*
 * The caller's box of a global array of the given shape. The box starts at offset and has the
 * given size. Data holds its cells in row-major order, and may be NULL only if there are none.
 *
 * A rank that has several boxes passes one variable for each, under the same name. At a save,
 * the boxes of all ranks must cover the array exactly once. A restore can use any other boxes.
 */
ckpt_var ckpt_array(const char *name, ckpt_type type, void *data, int axes, const int64_t *shape,
                    const int64_t *offset, const int64_t *size);

/*
 * A list whose length varies by rank and step, such as particles. *rows points to *count rows.
 * Before a restore they may be NULL and 0. Columns may share a count if one call reads them all.
 *
 * On the same number of ranks, a restore gives each rank its own rows back. On another number it
 * divides all rows evenly, in order. It sets *count, and calls realloc if *rows is too small. So
 * for a restore, *rows must come from malloc, unless the variable has a ckpt_allocator.
 */
ckpt_var ckpt_rows(const char *name, ckpt_type type, void **rows, int64_t *count);

/* Like ckpt_rows, in memory that has room for capacity rows. A restore that needs more fails. */
ckpt_var ckpt_rows_in(const char *name, ckpt_type type, void *rows, int64_t capacity, int64_t *count);

/*
 * One value for each global id, such as the nodes of a mesh: data[i] belongs to ids[i]. Each id is
 * saved by one rank, once. A restore reads ids and fills data. Several ranks may ask for one id.
 */
ckpt_var ckpt_keyed(const char *name, ckpt_type type, const int64_t *ids, void *data, int64_t count);

/* One element that is the same on every rank. A save fails if the ranks' values differ. */
ckpt_var ckpt_value(const char *name, ckpt_type type, void *value);

/* A value that is a NUL-terminated string, in a buffer of capacity bytes. A restore fails if it does not fit. */
ckpt_var ckpt_string(const char *name, char *buffer, size_t capacity);

/* A value that is a string of *length bytes, with no terminator. A restore makes room as for ckpt_rows. */
ckpt_var ckpt_text(const char *name, char **text, int64_t *length);

/*
 * A regular file that the program appends to, such as a log. One rank passes its descriptor, and
 * the others pass -1. Open it without O_TRUNC. With a FILE, call fflush before each save and restore.
 *
 * A save syncs the file and records its length. A restore brings it back to that length, and a
 * fresh start in ckpt_restore empties it. What is cut off goes to a new file PATH.cut-N.
 */
ckpt_var ckpt_appended(const char *name, int fd);

/* The modifiers return a changed copy of a variable. */

/*
 * The data of an array has, along each axis, low cells before the box and high cells after it.
 * They are neither saved nor restored. NULL stands for zeros.
 */
ckpt_var ckpt_halo(ckpt_var array, const int64_t *low, const int64_t *high);

/* The boxes of an array may leave holes. A restore does not change cells that were not saved. */
ckpt_var ckpt_sparse(ckpt_var array);

/*
 * A restore sends each row to the rank that owner returns for it. Every rank passes the variable.
 * The result must depend on the row alone.
 *
 * Callbacks run on the calling thread, in the default floating-point environment. They must not
 * call ckpt, throw or longjmp.
 */
ckpt_var ckpt_owner(ckpt_var rows, int (*owner)(const void *row, void *context), void *context);

/* The rows are another column of those named lead: each goes to the rank that gets the lead's row. */
ckpt_var ckpt_follow(ckpt_var rows, const char *lead);

/*
 * A restore of ckpt_rows or ckpt_text calls resize in place of realloc, even if the count stays.
 * It returns memory for count elements, with any contents, or NULL if it has none.
 */
ckpt_var ckpt_allocator(ckpt_var rows, void *(*resize)(int64_t count, void *context), void *context);

/*
 * Each rank has a value or string of its own, such as the state of a random generator. Restoring
 * it on another number of ranks fails, unless each rank says with ckpt_from which old rank's it wants.
 */
ckpt_var ckpt_local(ckpt_var value);
ckpt_var ckpt_from(ckpt_var local, int old_rank);

/* The variable may be missing from the checkpoint. A restore then does not change it. */
ckpt_var ckpt_optional(ckpt_var var);

/* A restore may leave out stored cells or ids that no rank asks for. */
ckpt_var ckpt_partial(ckpt_var var);

/*
 * Doubles are stored as floats, which loses digits. On a variable of floats, it lets ckpt_import
 * round a file's doubles. It does not apply to values.
 */
ckpt_var ckpt_float32(ckpt_var var);

/*
 * A save may round each finite floating-point number by up to bound, or by a share of the variable's
 * range over all ranks. All ranks give the same positive number, and the last call counts. They do
 * not apply to values, and exclude ckpt_float32. docs/tolerance.md has the guarantee.
 */
ckpt_var ckpt_tolerance(ckpt_var var, double bound);
ckpt_var ckpt_relative_tolerance(ckpt_var var, double share);

/*
 * These describe a variable to people and to other programs. All ranks that save it must describe it
 * alike, and a restore ignores them. Each replaces what an earlier call has set, and only points to
 * its arguments.
 *
 * Names has a name for each axis, and attrs has texts of the form "units=m/s". Both lists end with NULL.
 * Along axis k of an array, the cell with the global index i lies at origin[k] + i * spacing[k].
 */
ckpt_var ckpt_axes(ckpt_var var, const char *const *names);
ckpt_var ckpt_grid(ckpt_var array, const double *origin, const double *spacing);
ckpt_var ckpt_attrs(ckpt_var var, const char *const *attrs);

/* ---- The store ---- */

typedef struct ckpt_store ckpt_store;

/*
 * Opens the store in dir, which all nodes must see, and creates it if needed. It is collective
 * over comm, which it duplicates. After an error *store is NULL. Dir may be a URL,
 * s3://bucket/prefix, whose server and credentials are in each rank's AWS_ variables.
 *
 * Options is NULL, or a list of "name=value" that ends with NULL. All ranks pass the same list.
 * Each CKPT_ setting of docs/settings.md is an option, as in "keep=3" or "CKPT_LAYOUT=shared",
 * and takes precedence over rank 0's environment. There are also these:
 *
 *	read_only=true   Only restore, and write nothing, not even a lock.
 *	fresh=true       Allow saving into a store whose checkpoints were not restored.
 *	version=N        The program's own version, which is stored in each checkpoint
 *	attr.NAME=TEXT   An attribute, which is stored likewise
 *	log=LEVEL        What goes to standard error: info (the default), warn, error or off
 */
#ifndef CKPT_NO_MPI
int ckpt_open(MPI_Comm comm, const char *dir, const char *const *options, ckpt_store **store);
#endif

/* The same for a communicator's Fortran handle, as MPI_Comm_c2f returns it. */
int ckpt_open_handle(int32_t comm, const char *dir, const char *const *options, ckpt_store **store);

/*
 * Finishes background work, returns its error, and releases the store. Call it before MPI_Finalize.
 * It is collective. On NULL or a closed store it does nothing.
 */
int ckpt_close(ckpt_store *store);

/*
 * Writes a checkpoint, and returns once it would survive a power cut. After an error nothing is
 * committed, and the older checkpoints stand. It is collective, with the same step on all ranks.
 */
int ckpt_save(ckpt_store *store, int64_t step, const ckpt_var *vars, int count);

/*
 * Like ckpt_save, but returns once the caller may change its data. The next collective call reports
 * a failure. Below MPI_THREAD_MULTIPLE, that call also commits the checkpoint.
 */
int ckpt_save_async(ckpt_store *store, int64_t step, const ckpt_var *vars, int count);

/* Finishes a background save, and returns its error. It is collective. */
int ckpt_wait(ckpt_store *store);

/* Like ckpt_wait, and then brings the newest checkpoint from a local tier to dir. It is collective. */
int ckpt_flush(ckpt_store *store);

/*
 * Call it once in each step. When a save is due, it starts one in the background. After a signal,
 * near the deadline or on `ckpt halt`, it saves durably and sets *stop to one of the reasons
 * below. Otherwise *stop is 0. It is collective, with the same step on all ranks.
 *
 * The first call checks the variables' pointers and boxes. Later ones look at them only to save.
 */
int ckpt_tick(ckpt_store *store, int64_t step, const ckpt_var *vars, int count, int *stop);

enum { CKPT_STOP_DEADLINE = 1, CKPT_STOP_SIGNAL = 2, CKPT_STOP_HALT = 3 };

/*
 * Does the work of ckpt_tick short of saving. It sets *due if a save is due at this step, and *stop
 * as ckpt_tick does. The program then calls ckpt_tick, or saves in any other way. It is collective.
 */
int ckpt_due(ckpt_store *store, int64_t step, int *due, int *stop);

/*
 * Loads vars from the newest good checkpoint, and sets *step to its step. A damaged checkpoint is
 * passed over for the one before. If nothing was ever committed, it returns CKPT_ERR_NO_CHECKPOINT,
 * sets *step to 0 and leaves vars alone. After any other error their contents are undefined.
 * It is collective.
 */
int ckpt_restore(ckpt_store *store, const ckpt_var *vars, int count, int64_t *step);

/* Loads arrays, rows and values from an HDF5 or netCDF file that any program wrote. It is collective. */
int ckpt_import(ckpt_store *store, const char *path, const ckpt_var *vars, int count);

/* These two modifiers are for ckpt_import. Saves and restores ignore them. */

/* The variable gets the values that netCDF's conventions mean: scaled, offset, and NaN for missing cells. */
ckpt_var ckpt_unpacked(ckpt_var var);

/* The variable is one index of the dataset's first axis, and lacks that axis. The first is 0, and the last -1. */
ckpt_var ckpt_record(ckpt_var var, int64_t index);

/* ---- Looking at a checkpoint before restoring it ---- */

/*
 *	do {
 *		if ((status = ckpt_restore_begin(store, &checkpoint)) != 0)
 *			break;
 *		status = load(store); // calls ckpt_inquire, allocates, and calls ckpt_read
 *		status = ckpt_restore_end(store, status);
 *	} while (status == CKPT_ERR_AGAIN);
 *
 * One thread calls both begin and end. If a rank makes any other call on the store, such as
 * ckpt_save, before the restore has ended, the restore and that call fail with CKPT_ERR_CANCELLED.
 *
 * The strings and arrays that these calls return belong to the store. They stay valid until its
 * next begin, or its close.
 */

typedef struct ckpt_checkpoint {
	int64_t step;
	int64_t version;          /* the option of that name */
	double time;              /* of the save, in Unix seconds */
	int ranks;                /* that saved */
	int vars;                 /* the number of variables */
	const char *const *attrs; /* name, value, name, value, ..., NULL */
	int64_t reserved[8];      /* for later releases */
} ckpt_checkpoint;

/* Offers the newest checkpoint that has not been rejected. It is collective. */
int ckpt_restore_begin(ckpt_store *store, ckpt_checkpoint *checkpoint);

typedef struct ckpt_info {
	const char *name;
	const char *kind; /* "array", "rows", "keyed", "blocks", "value" or "local" */
	const char *form; /* of a value or local: "plain", "text", or "tagged" or "graph", which only Go restores */
	ckpt_type type;
	int axes;
	int64_t shape[CKPT_MAX_AXES]; /* For all but an array, shape[0] counts the elements of all ranks. */
	int64_t reserved[16];         /* for later releases */
} ckpt_info;

/* Describe a variable of the offered checkpoint by its name, or by its index in the order of the names. They are local. */
int ckpt_inquire(ckpt_store *store, const char *name, ckpt_info *info);
int ckpt_inquire_at(ckpt_store *store, int index, ckpt_info *info);

/*
 * Loads vars from the offered checkpoint. It may be called several times, and after CKPT_ERR_MISMATCH
 * too. It is collective. Ranks may pass different variables, except rows that have an owner or follow.
 *
 * If the checkpoint is rejected, ckpt_restore_end undoes the reads of optional and sparse variables.
 * So all that those point to, counts and contexts too, must stay valid until then.
 */
int ckpt_read(ckpt_store *store, const ckpt_var *vars, int count);

/* Returns an even part of the ids of a keyed variable. It is collective, with the same name. */
int ckpt_read_ids(ckpt_store *store, const char *name, const int64_t **ids, int64_t *count);

/*
 * Gives the caller's verdict. Status is 0 to accept the checkpoint, CKPT_ERR_SKIP to ask for the one
 * before, and anything else, such as the result of a failed ckpt_read, to fail.
 *
 * It returns 0 if all ranks accept and nothing was damaged. It returns CKPT_ERR_AGAIN if an older
 * checkpoint, or another copy of this one, is ready for ckpt_restore_begin. Any other code ends the
 * restore. It is collective. A rank may call it at any point: the others' reads then fail.
 */
int ckpt_restore_end(ckpt_store *store, int status);

/* ---- Code that writes its own files ---- */

/*
 *	do {
 *		if ((status = ckpt_save_begin(store, step)) != 0)
 *			break;
 *		if ((status = ckpt_path(store, "restart.bin", &path)) == 0)
 *			status = write_restart(path);
 *		status = ckpt_save_end(store, status, vars, count);
 *	} while (status == CKPT_ERR_AGAIN);
 *
 * The rules for threads, other calls and returned strings are those of ckpt_restore_begin.
 */

/*
 * Gives each rank an empty, private directory on its node. It is collective, with the same step.
 * After CKPT_ERR_AGAIN, another step than before cancels the save.
 */
int ckpt_save_begin(ckpt_store *store, int64_t step);

/*
 * Returns the path of a file. The name is relative, may have subdirectories, and "." is the whole
 * directory. After ckpt_save_begin, the program must then create the file. After ckpt_read_files,
 * it is the restored file. It is local, and several threads may call it at once.
 */
int ckpt_path(ckpt_store *store, const char *name, const char **path);

/*
 * Saves all that the directory holds, along with vars, as ckpt_save does, and removes the directory.
 * A status other than 0 on any rank cancels the checkpoint. If the cause is a lack of room and there
 * is another place to try, it returns CKPT_ERR_AGAIN. It is collective.
 */
int ckpt_save_end(ckpt_store *store, int status, const ckpt_var *vars, int count);

/*
 * Brings back the files that some old ranks saved in the offered checkpoint. NULL means the caller's
 * own rank or, on another number of ranks, an even part of them. The files stay until the next save
 * or the close, unless the checkpoint is rejected. It is collective. Ranks may pass different lists.
 */
int ckpt_read_files(ckpt_store *store, const int *old_ranks, int count);

typedef struct ckpt_file {
	const char *name;
	const char *path;
	int old_rank;
	int64_t reserved[4]; /* for later releases */
} ckpt_file;

/* Describes the files of the last ckpt_read_files, by old rank and name, from index 0 until CKPT_ERR_NOT_FOUND. It is local. */
int ckpt_file_at(ckpt_store *store, int index, ckpt_file *file);

#ifdef __cplusplus
}
#endif

#endif
