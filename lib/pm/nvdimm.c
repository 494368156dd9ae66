/* SPDX-License-Identifier: BSD-3-Clause */

#include "pm/nvdimm.h"

#include <glob.h>
#include <sys/sysmacros.h>

#include "spdk/file.h"

/* Of device-mapper and md devices on top of each other. */
#define NVDIMM_DEPTH_MAX 8U

/* A region's `mappingN` each begin with the name of an NVDIMM and a comma. */
static void
nvdimm_add_region(const char *region, int len, uint32_t *stamp)
{
	char *mapping;

	for (uint32_t i = 0;
	     spdk_read_sysfs_attribute(&mapping, "%.*s/mapping%u", len, region, i) == 0; i++) {
		uint32_t count;

		mapping[strcspn(mapping, ",")] = '\0';
		if (spdk_read_sysfs_attribute_uint32(
			    &count, "/sys/bus/nd/devices/%s/nfit/dirty_shutdown", mapping) == 0) {
			*stamp += count + (*stamp == 0);
		}
		free(mapping);
	}
}

/* In sysfs, a device's folder is below that of its region. */
static void
// NOLINTNEXTLINE(misc-no-recursion)
nvdimm_add_device(const char *link, uint32_t depth, uint32_t *stamp)
{
	char folder[PATH_MAX], pattern[PATH_MAX + 16];
	glob_t bases;

	if (realpath(link, folder) == NULL) {
		return;
	}

	const char *region = strstr(folder, "/region");

	if (region != NULL) {
		nvdimm_add_region(folder, (int)(strchrnul(region + 1, '/') - folder), stamp);
		return;
	}
	snprintf(pattern, sizeof(pattern), "%s/slaves/*", folder);
	if (depth < NVDIMM_DEPTH_MAX && glob(pattern, 0, NULL, &bases) == 0) {
		for (size_t i = 0; i < bases.gl_pathc; i++) {
			nvdimm_add_device(bases.gl_pathv[i], depth + 1, stamp);
		}
		globfree(&bases);
	}
}

uint32_t
nvdimm_shutdown_stamp(const struct stat *file)
{
	bool device = S_ISCHR(file->st_mode);
	dev_t number = device ? file->st_rdev : file->st_dev;
	uint32_t stamp = 0;
	char link[64];

	snprintf(link, sizeof(link), "/sys/dev/%s/%u:%u", device ? "char" : "block", major(number),
		 minor(number));
	nvdimm_add_device(link, 0, &stamp);
	return stamp;
}
