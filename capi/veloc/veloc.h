/*
 * The C interface of VeloC 1, on ckpt. Link with `pkg-config --libs ckpt-veloc`. docs/migrating.md
 * lists the settings, and what differs from VeloC.
 *
 * Calls are collective over the communicator of VELOC_Init, with the same name and version, unless
 * they say that they are local. One that fails returns VELOC_FAILURE, on all ranks if it is
 * collective, and says why on standard error. No call ends the process. One thread makes all calls.
 */
#ifndef VELOC_H
#define VELOC_H

#include <mpi.h>
#include <string.h> /* Programs rely on VeloC's header for it. */

#ifdef __cplusplus
extern "C" {
#endif

#define VELOC_SUCCESS 0
#define VELOC_FAILURE (-1)

/* The size of the buffer of VELOC_Route_file. */
#define VELOC_MAX_NAME 1024

/* The modes of the selective calls: all regions, those whose ids are listed, or all others. */
#define VELOC_CKPT_ALL 0
#define VELOC_CKPT_SOME 1
#define VELOC_CKPT_REST 2
#define VELOC_RECOVER_ALL 0
#define VELOC_RECOVER_SOME 1
#define VELOC_RECOVER_REST 2

/* Call it after MPI_Init. Rank 0 reads the configuration file. */
int VELOC_Init(MPI_Comm comm, const char *cfg_file);

/* The same for a process that has checkpoints of its own, under an id. All calls are then local. */
int VELOC_Init_single(unsigned int id, const char *cfg_file);

/* Flushes the newest checkpoint of each name, whatever drain is. Call it before MPI_Finalize. */
int VELOC_Finalize(int drain);

/*
 * Register count elements under an id, in place of any region that has it, and forget a region. They
 * are local. A region whose pointer or size was refused makes checkpoints fail, until one of these replaces it.
 */
int VELOC_Mem_protect(int id, void *ptr, size_t count, size_t base_size);
int VELOC_Mem_unprotect(int id);

/*
 * Fills routed with the path at which to write or read a file of the caller, or with "" after a
 * failure. If the caller has saved just one file, a restart finds it under any name. The call
 * belongs between a begin and its end, and is local.
 */
int VELOC_Route_file(const char *original, char *routed);

/* Early releases, and the example in VeloC's guide, pass only routed. */
#define VELOC_THIRD_(first, second, third, ...) third
#define VELOC_NAMED_(original, routed) original, routed
#define VELOC_UNNAMED_(routed) "", routed
#define VELOC_Route_file(...) VELOC_Route_file(VELOC_THIRD_(__VA_ARGS__, VELOC_NAMED_, VELOC_UNNAMED_, )(__VA_ARGS__))

/* Saves all regions: it is a wait, a begin, VELOC_Checkpoint_mem and an end. It fails if no rank has any. */
int VELOC_Checkpoint(const char *name, int version);

/* A name has no slash, and a version is not negative. */
int VELOC_Checkpoint_begin(const char *name, int version);

/* Add regions to the checkpoint, as they are now. They are local. */
int VELOC_Checkpoint_mem(void);
int VELOC_Checkpoint_selective(int mode, const int *ids, int id_count);

/*
 * Commits the checkpoint to the scratch directory and, in the mode sync, to the persistent one. It
 * drops the checkpoint and fails if success is 0 on any rank, or if adding a region has failed.
 */
int VELOC_Checkpoint_end(int success);

/* Both wait until the checkpoints that are on their way to the persistent directory are there. */
int VELOC_Checkpoint_wait(void);
int VELOC_Checkpoint_finished(void);

/*
 * Returns the version of the intact checkpoint that was saved last, or VELOC_FAILURE. If max_version
 * is above 0, it passes over higher versions, and over that one if its restart has just failed.
 */
int VELOC_Restart_test(const char *name, int max_version);

/* Restores all regions: it is a begin, VELOC_Recover_mem and an end. */
int VELOC_Restart(const char *name, int version);

int VELOC_Restart_begin(const char *name, int version);

/*
 * Restore saved regions. They fail, and change nothing, unless each of those is protected and
 * large enough. They are local.
 */
int VELOC_Recover_mem(void);
int VELOC_Recover_selective(int mode, const int *ids, int id_count);

/* Returns the saved bytes of a region, or VELOC_FAILURE. It is local. */
int VELOC_Recover_size(int id);

/* It fails if success is 0 on any rank, or if any rank's last recovery has failed. */
int VELOC_Restart_end(int success);

/* ckpt lacks it, so it always fails. It is local. */
int VELOC_Cleanup(const char *name);

#ifdef __cplusplus
}
#endif

#endif
