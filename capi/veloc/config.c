// This file maps VeloC's configuration file onto ckpt's options.
#include <string.h>

#include "layer.h"

struct config config;

enum { ALL_VERSIONS = 1000000 }; // CKPT_LOCAL_KEEP has no word for that

static bool map_settings(const char *path) {
	if (path == NULL)
		return fail_all("the name of the configuration file is NULL");
	struct settings s = {0};
	struct options *o = &config.options;
	char scratch[PATH_MAX], text[PATH_MAX];
	settings_read(&s, INI, path, true);
	if (s.bad)
		return settings_finish(&s);

	long ec_seconds = take_integer(&s, "ec_interval", 0, INT_MIN);
	if (ec_seconds > 0)
		warn("ignoring ec_interval = %ld: ckpt protects every checkpoint", ec_seconds);
	if (take_raw(&s, "scratch", scratch) && take_text(&s, "persistent", text))
		s.bad |= !add_local_tier(o, scratch, ec_seconds < 0 ? "none" : "xor") || !absolute_path(config.persistent, NULL, text);
	else if (!s.bad)
		s.bad = !fail_all("%s must set both scratch and persistent", path);

	config.sync = take_choice(&s, "mode", 0, "async, sync");
	config.flush_seconds = take_integer(&s, "persistent_interval", 0, INT_MIN);
	add_count(o, "FLUSH_EVERY", config.flush_seconds == 0, "never");

	// By default the scratch directory keeps only as many versions as it takes to have them all.
	long keep = take_integer(&s, "max_versions", 0, 0), local_keep = take_integer(&s, "scratch_versions", 0, 0);
	add_count(o, "KEEP", keep, "all");
	add_option(o, "LOCAL_KEEP", "%ld", local_keep > 0 ? local_keep : keep > 0 ? keep : config.flush_seconds == 0 ? 1 : ALL_VERSIONS);

	// Checksums are always on, and lie in the checkpoint.
	take_switch(&s, "chksum", true);
	take_raw(&s, "meta", text);
	// VeloC has no call that could tell a program of a signal.
	add_option(o, "SIGNALS", "none");
	add_option(o, "LOG", "warn");
	return settings_finish(&s);
}

bool configure(const char *path) {
	memset(&config, 0, sizeof config);
	return share(job.rank != 0 || map_settings(path), &config, sizeof config);
}
