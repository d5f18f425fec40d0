/*
 * The interface of SCR 3, on ckpt. Link with `pkg-config --libs ckpt-scr`. docs/migrating.md lists
 * the settings, and what differs from SCR.
 *
 * Calls are collective over MPI_COMM_WORLD unless they say that they are local. One that fails
 * returns SCR_FAILURE, on all ranks if it is collective, and says why on standard error. No call
 * ends the process. One thread makes all calls.
 */
#ifndef SCR_H
#define SCR_H

#ifdef __cplusplus
extern "C" {
#endif

/* The release of SCR whose interface this is. */
#define SCR_MAJOR_VERSION "3"
#define SCR_MINOR_VERSION "0"
#define SCR_PATCH_VERSION "0"
#define SCR_VERSION "v3.0.0"

#define SCR_SUCCESS 0
#define SCR_FAILURE 1

/* The size of the buffers that receive names and paths. */
#define SCR_MAX_FILENAME 1024

#define SCR_FLAG_NONE 0
#define SCR_FLAG_CHECKPOINT 1 /* The program can restart from the dataset. */
#define SCR_FLAG_OUTPUT 2     /* Its files are to arrive at their paths, and to stay there. */

/*
 * "NAME=VALUE" sets a parameter and "NAME=" unsets it, before SCR_Init. Both return NULL. "NAME"
 * returns a copy of the value, which the caller frees, or NULL if nothing has set it. These calls
 * are local, and SCR_Init uses rank 0's values.
 */
const char *SCR_Config(const char *config);
const char *SCR_Configf(const char *format, ...);

/* Call them after MPI_Init and before MPI_Finalize. The second flushes the newest checkpoint. */
int SCR_Init(void);
int SCR_Finalize(void);

/* Returns SCR_VERSION. It is local. */
char *SCR_Get_version(void);

/* Sets *flag if a checkpoint is due, if no setting says when one is, or if the job is to stop. */
int SCR_Need_checkpoint(int *flag);

/*
 * Sets *flag after `ckpt halt` or a warning signal, and near the end of the job's time. It then
 * flushes the newest checkpoint, and leaves *flag set even if that fails. Later ones are flushed too.
 */
int SCR_Should_exit(int *flag);

/*
 * A dataset consists of the files that are routed between these calls. All ranks pass the same name,
 * which may be NULL, and the same flags. Unless valid is true on all ranks, the dataset is dropped,
 * and earlier checkpoints and output files stay as they were.
 */
int SCR_Start_output(const char *name, int flags);
int SCR_Complete_output(int valid);

/* The same, for a checkpoint that has no name. */
int SCR_Start_checkpoint(void);
int SCR_Complete_checkpoint(int valid);

/*
 * Fills file with the path at which to write or read the named file, or with "" after a failure.
 * During a restart, a name without a directory also finds the caller's file of that base name.
 * Outside a dataset and a restart, the path is the name. It is local.
 */
int SCR_Route_file(const char *name, char *file);

/*
 * Sets *flag if there is an intact checkpoint to restart from, and fills name, unless that is NULL.
 * It fails if there are checkpoints but all are damaged, or if another number of ranks wrote the newest.
 */
int SCR_Have_restart(int *flag, char *name);

/*
 * The program reads that checkpoint's files between these calls. Unless valid is true on all ranks,
 * the second fails, and SCR_Have_restart then offers the checkpoint before.
 */
int SCR_Start_restart(char *name);
int SCR_Complete_restart(int valid);

/* ckpt lacks these, so they always fail. They are local. */
int SCR_Current(const char *name);
int SCR_Delete(const char *name);
int SCR_Drop(const char *name);

#ifdef __cplusplus
}
#endif

#endif
