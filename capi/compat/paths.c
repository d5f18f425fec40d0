// This file builds paths.
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "compat.h"

bool format_path(char *path, const char *format, ...) {
	va_list args;
	va_start(args, format);
	int length = vsnprintf(path, PATH_MAX, format, args);
	va_end(args);
	return length < PATH_MAX || fail("the path %.200s... is too long", path);
}

bool absolute_path(char *path, const char *base, const char *name) {
	char cwd[PATH_MAX], whole[PATH_MAX], *rest, *end = path;
	if (strncasecmp(name, "s3://", 5) == 0)
		return fail("SCR and VeloC programs need a directory, and cannot use an s3:// URL");
	if (name[0] == '/')
		base = "";
	if (base == NULL && (base = getcwd(cwd, sizeof cwd)) == NULL)
		return fail("cannot find the working directory: %m");
	if (!format_path(whole, "%s/%s", base, name))
		return false;
	for (char *part = strtok_r(whole, "/", &rest); part != NULL; part = strtok_r(NULL, "/", &rest)) {
		if (strcmp(part, "..") == 0) {
			while (end > path && *--end != '/')
				continue;
		} else if (strcmp(part, ".") != 0) {
			*end++ = '/';
			end = stpcpy(end, part);
		}
	}
	strcpy(end, end == path ? "/" : "");
	return true;
}

bool give_path(char *buffer, const char *path) {
	size_t size = strlen(path) + 1;
	if (size > NAME_SIZE)
		return fail("the path %s does not fit in %d bytes", path, NAME_SIZE);
	memmove(buffer, path, size); // A program may pass one buffer for both the name and the path.
	return true;
}
