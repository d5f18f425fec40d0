#pragma once

#include <stdlib.h>

#include "binding.h"

// Names, each of which ends in NUL. The caller starts with zeros, and frees the text.
typedef struct {
	char *text;
	size_t size, capacity;
} ckpt_h5_names;

// ckpt_h5_list_links lists the path of every link under a group.
herr_t ckpt_h5_list_links(hid_t group, ckpt_h5_names *names);
herr_t ckpt_h5_list_attributes(hid_t object, ckpt_h5_names *names);
// ckpt_h5_reference returns what other objects of its file hold to refer to an object, or 0.
hobj_ref_t ckpt_h5_reference(hid_t object);
