// This file creates, copies, moves and lists ordinary files.
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "layer.h"

// parent_of takes an absolute path.
static const char *parent_of(char *parent, const char *path) {
	int length = strrchr(path, '/') - path;
	sprintf(parent, "%.*s", length > 0 ? length : 1, path);
	return parent;
}

bool sync_path(const char *path) {
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	// EINVAL means that the file system has no such thing as a sync of a directory.
	bool ok = (fd >= 0 && (fsync(fd) == 0 || errno == EINVAL)) || fail("cannot sync %s: %m", path);
	if (fd >= 0)
		close(fd);
	return ok;
}

bool make_parents(const char *path, bool durable) {
	char dir[PATH_MAX], above[PATH_MAX];
	if (access(parent_of(dir, path), F_OK) == 0)
		return true;
	if (!make_parents(dir, durable))
		return false;
	if (mkdir(dir, 0777) != 0 && errno != EEXIST)
		return fail("cannot create the directory %s: %m", dir);
	return !durable || sync_path(parent_of(above, dir));
}

bool clone_file(const char *from, const char *to) {
	if (linkat(AT_FDCWD, from, AT_FDCWD, to, AT_SYMLINK_FOLLOW) == 0)
		return true;
	struct stat info;
	int in = open(from, O_RDONLY | O_CLOEXEC);
	int out = in < 0 || fstat(in, &info) != 0 ? -1 : open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, info.st_mode & 0777);
	ssize_t copied = -1;
	while (out >= 0 && ((copied = sendfile(out, in, NULL, 1 << 30)) > 0 || (copied < 0 && errno == EINTR)))
		continue;
	bool ok = copied == 0 || fail("cannot copy %s to %s: %m", from, to);
	if (out >= 0 && close(out) != 0 && ok)
		ok = fail("cannot write %s: %m", to);
	if (in >= 0)
		close(in);
	return ok;
}

// move_across moves a file to another file system, by way of a copy beside its new path.
static bool move_across(const char *from, const char *to) {
	char dir[PATH_MAX], beside[PATH_MAX];
	if (!format_path(beside, "%s/.ckpt-output-%d-%d", parent_of(dir, to), job.rank, getpid()))
		return false;
	unlink(beside);
	bool ok = clone_file(from, beside) && sync_path(beside) && (rename(beside, to) == 0 || fail("cannot put %s in place: %m", to));
	unlink(ok ? from : beside);
	return ok;
}

bool move_file(const char *from, const char *to) {
	char dir[PATH_MAX];
	if (!make_parents(to, true))
		return false;
	bool moved = rename(from, to) == 0 || (errno == EXDEV ? move_across(from, to) : fail("cannot put %s in place: %m", to));
	return moved && sync_path(parent_of(dir, to));
}

bool walk(const char *root, bool directories, bool (*visit)(const char *path)) {
	FTS *tree = fts_open((char *[]){(char *)root, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
	if (tree == NULL)
		return fail("cannot list %s: %m", root);
	bool ok = true;
	for (FTSENT *entry; ok && (entry = fts_read(tree)) != NULL;) {
		int kind = entry->fts_info;
		if (kind == FTS_DNR || kind == FTS_ERR || kind == FTS_NS)
			ok = fail("cannot list %s: %s", entry->fts_path, strerror(entry->fts_errno));
		else if (kind != FTS_D && (kind != FTS_DP || directories))
			ok = visit(entry->fts_path);
	}
	fts_close(tree);
	return ok;
}
