// This file reads settings from configuration files, strings and the environment.
#include <argz.h>
#include <ctype.h>
#include <envz.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "compat.h"

#define SPACES " \t\r\n"
#define MISTAKE(s, ...) ((s)->bad = !fail_all(__VA_ARGS__))

static const char *skip_spaces(const char *text) { return text + strspn(text, SPACES); }

static bool is_quote(char c) { return c == '"' || c == '\''; }

void settings_set(struct settings *s, const char *name, const char *value) {
	char clean[PATH_MAX];
	value = skip_spaces(value);
	int length = strlen(value);
	while (length > 0 && strchr(SPACES, value[length - 1]))
		length--;
	if (length > 1 && is_quote(value[0]) && value[length - 1] == value[0])
		value++, length -= 2;
	if (length == 0)
		envz_remove(&s->text, &s->size, name);
	else if (!format_path(clean, "%.*s", length, value) || envz_add(&s->text, &s->size, name, clean) != 0)
		MISTAKE(s, "there is no room for the value of %s", name);
}

void settings_import(struct settings *s, const char *prefix) {
	char name[PATH_MAX];
	for (char **entry = environ; entry != NULL && *entry != NULL; entry++) {
		const char *equals = strchr(*entry, '=');
		if (strncmp(*entry, prefix, strlen(prefix)) == 0 && equals != NULL && *skip_spaces(equals + 1) != '\0' &&
		    format_path(name, "%.*s", (int)(equals - *entry), *entry))
			settings_set(s, name, equals + 1);
	}
}

// value_end returns the end of the value that begins at text, or NULL if a quote is not closed.
static const char *value_end(enum dialect dialect, const char *text) {
	if (is_quote(*text)) {
		const char *closing = strchr(text + 1, *text);
		return closing != NULL ? closing + 1 : NULL;
	}
	if (dialect == SCR_PAIRS)
		return text + strcspn(text, SPACES "#");
	while (*text != '\0' && !(strchr("#;", *text) && strchr(SPACES, text[-1])))
		text++;
	return text;
}

// The pairs of an SCR descriptor, such as "CKPT=0 TYPE=XOR", get names such as "CKPT:0 TYPE".
void settings_parse(struct settings *s, enum dialect dialect, const char *line, const char *where, char *query) {
	char name[PATH_MAX] = "", value[PATH_MAX];
	size_t parent = 0; // the length of the descriptor's part of the name
	bool assigned = false;
	if (strlen(line) >= PATH_MAX - 1) {
		MISTAKE(s, "%s: the line is too long", where);
		return;
	}
	const char *equals = dialect == INI ? "=:" : "=";
	for (const char *at = skip_spaces(line); !strchr("#;", *at); at = skip_spaces(at)) {
		char *end = name + parent;
		for (; !strchr(SPACES "#", *at) && !strchr(equals, *at); at++)
			*end++ = (dialect == INI ? tolower : toupper)((unsigned char)*at);
		*end = '\0';
		at = skip_spaces(at);
		if (*at == '\0' && query != NULL && !assigned) {
			strcpy(query, name);
			return;
		}
		if (*at == '\0' || !strchr(equals, *at) || end == name + parent) {
			MISTAKE(s, "%s: want NAME=VALUE, with quotes around a value that has spaces, but found: %.*s", where, (int)strcspn(line, "\r\n"), line);
			return;
		}
		const char *start = skip_spaces(at + 1);
		if ((at = value_end(dialect, start)) == NULL) {
			MISTAKE(s, "%s: the value of %s lacks its closing quote", where, name);
			return;
		}
		sprintf(value, "%.*s", (int)(at - start), start);
		if (dialect == SCR_PAIRS && (strcmp(name, "CKPT") == 0 || strcmp(name, "STORE") == 0 || strcmp(name, "GROUPS") == 0))
			parent = stpcpy(stpcpy(stpcpy(end, ":"), value), " ") - name;
		else
			settings_set(s, name, value), assigned = true;
	}
}

void settings_read(struct settings *s, enum dialect dialect, const char *path, bool required) {
	FILE *file = fopen(path, "re");
	if (file == NULL && !required && errno == ENOENT)
		return;
	char *line = NULL, where[PATH_MAX];
	size_t capacity = 0;
	for (int number = 1; file != NULL && !s->bad && getline(&line, &capacity, file) >= 0; number++) {
		const char *text = skip_spaces(line + (strncmp(line, "\xef\xbb\xbf", 3) == 0 ? 3 : 0)); // a byte order mark
		snprintf(where, sizeof where, "%s:%d", path, number);
		if (dialect != INI || *text != '[')
			settings_parse(s, dialect, text, where, NULL);
	}
	if (file == NULL || ferror(file))
		MISTAKE(s, "cannot read the configuration file %s: %m", path);
	free(line);
	if (file != NULL)
		fclose(file);
}

bool take_raw(struct settings *s, const char *name, char *value) {
	const char *found = envz_get(s->text, s->size, name);
	if (found == NULL)
		return false;
	strcpy(value, found);
	envz_remove(&s->text, &s->size, name);
	return true;
}

bool take_text(struct settings *s, const char *name, char *value) {
	char raw[PATH_MAX], variable[PATH_MAX];
	if (!take_raw(s, name, raw))
		return false;
	size_t length = 0;
	for (const char *at = raw; *at != '\0' && length < PATH_MAX;) {
		int used = 0;
		if (at == raw && strncmp(at, "~/", 2) == 0) {
			strcpy(variable, "HOME"), used = 1;
		} else if (*at != '$') {
			value[length++] = *at++;
			continue;
		} else if (sscanf(at, at[1] == '{' ? "${%[A-Za-z0-9_]}%n" : "$%[A-Za-z0-9_]%n", variable, &used) != 1 || used == 0) {
			return !MISTAKE(s, "%s=%s: want $NAME or ${NAME}", name, raw);
		}
		const char *text = getenv(variable);
		if (text == NULL || *text == '\0')
			return !MISTAKE(s, "%s=%s: $%s is not set", name, raw, variable);
		length += snprintf(value + length, PATH_MAX - length, "%s", text);
		at += used;
	}
	if (length >= PATH_MAX)
		return !MISTAKE(s, "%s=%s: the value is too long", name, raw);
	value[length] = '\0';
	return true;
}

static double take_number(struct settings *s, const char *name, double otherwise, double least, bool whole) {
	char text[PATH_MAX], *end;
	if (!take_text(s, name, text))
		return otherwise;
	double number = strtod(text, &end);
	if (*end == '\0' && number >= least && number < 1e15 && (!whole || number == (long)number))
		return number;
	MISTAKE(s, "%s=%s: want a %snumber of %g or more", name, text, whole ? "whole " : "", least);
	return otherwise;
}

double take_real(struct settings *s, const char *name, double otherwise, double least) { return take_number(s, name, otherwise, least, false); }

long take_integer(struct settings *s, const char *name, long otherwise, long least) { return take_number(s, name, otherwise, least, true); }

int take_choice(struct settings *s, const char *name, int otherwise, const char *choices) {
	char text[PATH_MAX];
	if (!take_text(s, name, text))
		return otherwise;
	const char *at = choices;
	for (int i = 0; *at != '\0'; i++) {
		size_t length = strcspn(at, ",");
		if (length == strlen(text) && strncasecmp(at, text, length) == 0)
			return i;
		at += length + strspn(at + length, ", ");
	}
	MISTAKE(s, "%s=%s: want one of %s", name, text, choices);
	return otherwise;
}

bool take_switch(struct settings *s, const char *name, bool otherwise) {
	return take_choice(s, name, otherwise, "0, 1, false, true, no, yes, off, on") % 2;
}

bool settings_finish(struct settings *s) {
	for (char *entry = NULL; !s->bad && (entry = argz_next(s->text, s->size, entry)) != NULL;)
		warn("ignoring %s, which ckpt does not support", entry);
	free(s->text);
	return !s->bad;
}
