/* SPDX-License-Identifier: BSD-3-Clause */

#include "util/sysfs.h"

struct sysfs_word
sysfs_read(const char *format, ...)
{
	struct sysfs_word word = {};
	char path[PATH_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(path, sizeof(path), format, args);
	va_end(args);

	FILE *file = fopen(path, "re");

	if (file != NULL) {
		if (fscanf(file, "%63s", word.text) != 1) {
			word.text[0] = '\0';
		}
		fclose(file);
	}
	return word;
}
