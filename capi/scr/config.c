// This file gathers SCR's parameters, and maps them onto ckpt's options.
#include <envz.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "layer.h"

struct config config;

// program has what SCR_Config has set.
static struct settings program;

// gather returns the parameters of SCR_Config, of the user's file and of the environment, each
// overriding those before.
static struct settings gather(void) {
	struct settings s = {.bad = program.bad}, early = {0};
	char text[PATH_MAX], path[PATH_MAX] = ".scrconf";
	if (envz_merge(&s.text, &s.size, program.text, program.size, true) != 0 ||
	    envz_merge(&early.text, &early.size, program.text, program.size, true) != 0)
		s.bad = !fail("out of memory");
	settings_import(&early, "SCR_");
	bool named = take_text(&early, "SCR_CONF_FILE", path);
	if (!named && take_text(&early, "SCR_PREFIX", text) && !format_path(path, "%s/.scrconf", text))
		early.bad = true;
	free(early.text);
	s.bad |= early.bad;
	if (!s.bad)
		settings_read(&s, SCR_PAIRS, path, named);
	settings_import(&s, "SCR_");
	return s;
}

const char *SCR_Config(const char *line) {
	char name[PATH_MAX] = "", value[PATH_MAX];
	if (line == NULL) {
		fail_all("SCR_Config: the string is NULL");
		return NULL;
	}
	struct settings late = {0};
	settings_parse(job.size == 0 ? &program : &late, SCR_PAIRS, line, "SCR_Config", name);
	free(late.text);
	if (name[0] == '\0') {
		if (job.size > 0)
			fail_all("SCR_Config: \"%s\" has no effect after SCR_Init", line);
		return NULL;
	}
	struct settings s = gather();
	bool found = take_text(&s, name, value);
	free(s.text);
	return found ? strdup(value) : NULL;
}

const char *SCR_Configf(const char *format, ...) {
	char line[PATH_MAX]; // One that is cut short is still too long for settings_parse.
	if (format == NULL)
		return SCR_Config(NULL);
	va_list args;
	va_start(args, format);
	vsnprintf(line, sizeof line, format, args);
	va_end(args);
	return SCR_Config(line);
}

// override gives a parameter the value of a descriptor's key, if that has one.
static void override(struct settings *s, const char *name, const char *key) {
	char value[PATH_MAX];
	if (take_raw(s, key, value))
		settings_set(s, name, value);
}

// A store has one redundancy scheme, so only the first checkpoint descriptor counts.
static void apply_descriptors(struct settings *s) {
	const char *type = envz_get(s->text, s->size, "SCR_COPY_TYPE");
	if (type != NULL && strcasecmp(type, "FILE") == 0) {
		settings_set(s, "SCR_COPY_TYPE", "");
		override(s, "SCR_COPY_TYPE", "CKPT:0 TYPE");
		override(s, "SCR_CACHE_BASE", "CKPT:0 STORE");
		override(s, "SCR_CACHE_BYPASS", "CKPT:0 BYPASS");
		override(s, "SCR_SET_SIZE", "CKPT:0 SET_SIZE");
		override(s, "SCR_SET_FAILURES", "CKPT:0 SET_FAILURES");
		take_integer(s, "CKPT:0 INTERVAL", 1, 1);
	}
	char key[PATH_MAX];
	const char *base = envz_get(s->text, s->size, "SCR_CACHE_BASE");
	if (format_path(key, "STORE:%s COUNT", base != NULL ? base : "/dev/shm"))
		override(s, "SCR_CACHE_SIZE", key);
}

static void map_cache(struct settings *s) {
	struct options *o = &config.options;
	char base[PATH_MAX] = "/dev/shm", rs[32];
	bool placed = take_raw(s, "SCR_CACHE_BASE", base);
	long size = take_integer(s, "SCR_CACHE_SIZE", 1, 0), set_size = take_integer(s, "SCR_SET_SIZE", 8, 1);
	snprintf(rs, sizeof rs, "rs:%ld", take_integer(s, "SCR_SET_FAILURES", 2, 1));
	const char *schemes[] = {"none", "partner", "xor", rs};
	int type = take_choice(s, "SCR_COPY_TYPE", -1, "SINGLE, PARTNER, XOR, RS");
	long flush = take_integer(s, "SCR_FLUSH", 10, 0);
	bool background = take_switch(s, "SCR_FLUSH_ASYNC", false);

	config.shared_writes = take_switch(s, "SCR_CACHE_BYPASS", true);
	config.shared_reads = take_switch(s, "SCR_GLOBAL_RESTART", false) || config.shared_writes;
	if (config.shared_writes) {
		if (placed || type >= 0)
			warn("SCR_CACHE_BASE and SCR_COPY_TYPE have no effect without SCR_CACHE_BYPASS=0");
		return;
	}
	s->bad |= !add_local_tier(o, base, schemes[type < 0 ? 2 : type]);
	add_count(o, "LOCAL_KEEP", size, "1");
	add_option(o, "SET_SIZE", "%ld", set_size < 2 ? 2 : set_size);
	add_count(o, "FLUSH_EVERY", background ? flush : 0, "never");
	config.flush_every = background ? 0 : flush;
}

static void map_restart(struct settings *s) {
	bool fetch = take_switch(s, "SCR_FETCH", true);
	bool cached = take_switch(s, "SCR_DISTRIBUTE", true) && !config.shared_writes;
	config.restarts = fetch || cached;
	if (cached && !fetch)
		warn("with a cache, SCR_FETCH=0 prevents a restart only together with SCR_DISTRIBUTE=0");
	config.always_output = take_switch(s, "SCR_FLUSH_ON_RESTART", false);
	take_text(s, "SCR_CURRENT", config.current);
	if (take_switch(s, "SCR_PREFIX_PURGE", false))
		s->bad = !fail_all("ckpt does not support SCR_PREFIX_PURGE; to start afresh, choose another SCR_PREFIX");
}

static void map_schedule(struct settings *s) {
	config.interval = take_integer(s, "SCR_CHECKPOINT_INTERVAL", 0, 0);
	config.seconds = take_real(s, "SCR_CHECKPOINT_SECONDS", 0, 0);
	config.overhead = take_real(s, "SCR_CHECKPOINT_OVERHEAD", 0, 0);
	add_option(&config.options, "INTERVAL", "off");

	const char *slurm = getenv("SLURM_JOB_END_TIME");
	long end = take_integer(s, "SCR_END_TIME", 0, 0), margin = take_integer(s, "SCR_HALT_SECONDS", 0, 0);
	if (margin > 0 && end == 0 && slurm != NULL)
		end = atol(slurm);
	if (margin > 0 && end > 0) {
		config.halt_time = end > margin ? end - margin : 1;
		add_option(&config.options, "DEADLINE", "off");
	} else if (end > 0) {
		add_option(&config.options, "DEADLINE", "%ld", end);
	} else if (margin > 0) {
		warn("SCR_HALT_SECONDS has no effect without SCR_END_TIME or SLURM_JOB_END_TIME");
	}
	if (take_switch(s, "SCR_HALT_EXIT", false))
		warn("ignoring SCR_HALT_EXIT: ckpt never ends the process, so the program must call SCR_Should_exit");
}

static bool map_settings(void) {
	struct settings s = gather();
	if (s.bad)
		return settings_finish(&s);
	char text[PATH_MAX] = ".";
	config.disabled = !take_switch(&s, "SCR_ENABLE", true);
	take_text(&s, "SCR_PREFIX", text);
	s.bad |= !absolute_path(config.prefix, NULL, text);
	take_raw(&s, "SCR_CONF_FILE", text);
	add_option(&config.options, "LOG", "%s", take_integer(&s, "SCR_DEBUG", 0, 0) > 0 ? "info" : "warn");
	add_count(&config.options, "KEEP", take_integer(&s, "SCR_PREFIX_SIZE", 0, 0), "all");
	apply_descriptors(&s);
	map_cache(&s);
	map_restart(&s);
	map_schedule(&s);
	return settings_finish(&s);
}

bool configure(void) {
	memset(&config, 0, sizeof config);
	return share(job.rank != 0 || map_settings(), &config, sizeof config);
}
