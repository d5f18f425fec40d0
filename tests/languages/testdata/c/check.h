// These macros end the job at the first expectation that fails.
#include <ckpt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline void expect(int ok, const char *what, int status, int line) {
	if (ok)
		return;
	fprintf(stderr, "line %d: %s has failed (status %d; last error: %s)\n", line, what, status, ckpt_error());
	exit(1);
}

static inline void expect_error(int status, int want, const char *text, const char *what, int line) {
	expect(status == want && strstr(ckpt_error(), text) != NULL, what, status, line);
}

#define CHECK(condition) expect(!!(condition), #condition, 0, __LINE__)
#define OK(call) expect_error(call, 0, "", #call, __LINE__)
// FAILS expects a code, and an error that contains text.
#define FAILS(call, code, text) expect_error(call, code, text, #call, __LINE__)
#define LEN(array) ((int)(sizeof(array) / sizeof *(array)))
