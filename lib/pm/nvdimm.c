/* SPDX-License-Identifier: BSD-3-Clause */

#include "pm/nvdimm.h"
#include "util/sysfs.h"

#include <glob.h>
#include <sys/sysmacros.h>

/* Of device-mapper and md devices on top of each other. */
#define NVDIMM_DEPTH_MAX 8U

/* A region's `mappingN` each begin with the name of an NVDIMM and a comma. */
static void
nvdimm_add_region(const char *region, int len, struct nvdimm_survey *survey)
{
	struct sysfs_word type = sysfs_read("%.*s/devtype", len, region);
	bool persistent =
		strcmp(type.text, "nd_pmem") == 0 && strstr(region, "/e820_pmem/") == NULL;

	survey->persistent_regions += persistent;
	survey->volatile_regions += !persistent;
	for (uint32_t i = 0;; i++) {
		struct sysfs_word mapping = sysfs_read("%.*s/mapping%u", len, region, i);

		if (mapping.text[0] == '\0') {
			return;
		}

		struct sysfs_word count = sysfs_read("/sys/bus/nd/devices/%.*s/nfit/dirty_shutdown",
						     (int)strcspn(mapping.text, ","), mapping.text);

		if (count.text[0] != '\0') {
			survey->shutdown_stamp += (uint32_t)strtoul(count.text, NULL, 0) +
						  (survey->shutdown_stamp == 0);
		}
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
