/* SPDX-License-Identifier: BSD-3-Clause */

#include "pm/nvdimm.h"

#include <glob.h>
#include <sys/sysmacros.h>

#include "spdk/file.h"

/* Of device-mapper and md devices on top of each other. */
#define NVDIMM_DEPTH_MAX 8U

/* A region's `mappingN` each begin with the name of an NVDIMM and a comma. */
static void
nvdimm_add_region(const char *region, int len, struct nvdimm_survey *survey)
{
	char *type = NULL, *mapping;
	bool persistent = spdk_read_sysfs_attribute(&type, "%.*s/devtype", len, region) == 0 &&
			  strcmp(type, "nd_pmem") == 0 && strstr(region, "/e820_pmem/") == NULL;

	free(type);
	survey->persistent_regions += persistent;
	survey->volatile_regions += !persistent;
	for (uint32_t i = 0;
	     spdk_read_sysfs_attribute(&mapping, "%.*s/mapping%u", len, region, i) == 0; i++) {
		uint32_t count;

		mapping[strcspn(mapping, ",")] = '\0';
		if (spdk_read_sysfs_attribute_uint32(
			    &count, "/sys/bus/nd/devices/%s/nfit/dirty_shutdown", mapping) == 0) {
			survey->shutdown_stamp += count + (survey->shutdown_stamp == 0);
		}
		free(mapping);
	}
}

/* In sysfs, a device's folder is below that of its region. */
static void
// NOLINTNEXTLINE(misc-no-recursion)
nvdimm_add_device(const char *link, uint32_t depth, struct nvdimm_survey *survey)
{
	char folder[PATH_MAX], pattern[PATH_MAX + 16];
	glob_t bases;

	if (realpath(link, folder) == NULL) {
		return;
	}

	/* CXL has regions of its own, with that of the NVDIMM bus below a persistent one. */
	const char *bus = strstr(folder, "/ndbus");
	const char *region = bus != NULL ? strstr(bus, "/region") : NULL;

	if (region != NULL) {
		nvdimm_add_region(folder, (int)(strchrnul(region + 1, '/') - folder), survey);
		return;
	}
	snprintf(pattern, sizeof(pattern), "%s/slaves/*", folder);
	if (depth < NVDIMM_DEPTH_MAX && glob(pattern, 0, NULL, &bases) == 0) {
		for (size_t i = 0; i < bases.gl_pathc; i++) {
			nvdimm_add_device(bases.gl_pathv[i], depth + 1, survey);
		}
		globfree(&bases);
	}
}

struct nvdimm_survey
nvdimm_survey(const struct stat *file)
{
	bool device = S_ISCHR(file->st_mode);
	dev_t number = device ? file->st_rdev : file->st_dev;
	struct nvdimm_survey survey = {};
	char link[64];

	snprintf(link, sizeof(link), "/sys/dev/%s/%u:%u", device ? "char" : "block", major(number),
		 minor(number));
	nvdimm_add_device(link, 0, &survey);
	return survey;
}
