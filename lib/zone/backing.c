/* SPDX-License-Identifier: BSD-3-Clause */

#include "zone/backing.h"

#include <sys/file.h>
#include <sys/sysmacros.h>

#include "spdk/bdev.h"
#include "spdk/json.h"
#include "spdk/module/bdev/nvme.h"
#include "spdk/string.h"
#include "spdk/util.h"

#include "util/cause.h"
#include "util/sysfs.h"

#define BACKING_JSON_VALUES_MAX 512
#define BACKING_DEPTH_MAX 8
#define BACKING_ZEROS_BYTES (1U << 20)

/* An application without NVMe bdevs does not link this. */
#pragma weak spdk_bdev_nvme_get_opts

/* A bdev's description, which is the only public way to its file and to the bdevs beneath it. */
struct description {
	size_t len;
	char text[4 * PATH_MAX];
	ssize_t count;
	struct spdk_json_val values[BACKING_JSON_VALUES_MAX];
};

static int
backing_collect(void *arg, const void *data, size_t size)
{
	struct description *json = arg;

	if (size > sizeof(json->text) - json->len) {
		return -1;
	}
	memcpy(json->text + json->len, data, size);
	json->len += size;
	return 0;
}

static bool
backing_is(const struct spdk_bdev *bdev, const char *module)
{
	return strcmp(spdk_bdev_get_module_name(bdev), module) == 0;
}

static void
backing_describe(struct spdk_bdev *bdev, struct description *json)
{
	struct spdk_json_write_ctx *w = spdk_json_write_begin(backing_collect, json, 0);

	json->len = json->count = 0;
	if (w == NULL) {
		return;
	}
	spdk_json_write_object_begin(w);
	spdk_bdev_dump_info_json(bdev, w);
	spdk_json_write_object_end(w);
	if (spdk_json_write_end(w) == 0) {
		json->count = spdk_json_parse(json->text, json->len, json->values,
					      BACKING_JSON_VALUES_MAX, NULL,
					      SPDK_JSON_PARSE_FLAG_DECODE_IN_PLACE);
		json->count = json->count <= BACKING_JSON_VALUES_MAX ? json->count : 0;
	}
}

/* The first value with this name, or NULL. */
static const struct spdk_json_val *
backing_find(const struct description *json, const char *name)
{
	for (ssize_t i = 0; i + 1 < json->count; i++) {
		if (json->values[i].type == SPDK_JSON_VAL_NAME &&
		    spdk_json_strequal(&json->values[i], name)) {
			return &json->values[i + 1];
		}
	}
	return NULL;
}

/* The caller frees it. */
static char *
backing_field(struct spdk_bdev *bdev, const char *name)
{
	struct description json;

	backing_describe(bdev, &json);

	const struct spdk_json_val *value = backing_find(&json, name);

	return value != NULL ? spdk_json_strdup(value) : NULL;
}

static bool
backing_flag(struct spdk_bdev *bdev, const char *name)
{
	struct description json;

	backing_describe(bdev, &json);

	const struct spdk_json_val *value = backing_find(&json, name);

	return value != NULL && value->type == SPDK_JSON_VAL_TRUE;
}

static struct spdk_bdev *
backing_named(const struct spdk_json_val *value)
{
	char *name = value != NULL ? spdk_json_strdup(value) : NULL;
	struct spdk_bdev *bdev = name != NULL ? spdk_bdev_get_by_name(name) : NULL;

	free(name);
	return bdev;
}

static struct spdk_bdev *
backing_base(struct spdk_bdev *bdev, const char *module, const char *field)
{
	struct description json;

	if (!backing_is(bdev, module)) {
		return NULL;
	}
	backing_describe(bdev, &json);
	return backing_named(backing_find(&json, field));
}

struct spdk_bdev *
backing_ciphertext(struct spdk_bdev *bdev)
{
	return backing_base(bdev, "crypto", "base_bdev_name");
}

struct spdk_bdev *
backing_bdev(struct spdk_bdev *bdev)
{
	bdev = backing_base(bdev, "bdev_zoned_block", "base_bdev") ?: bdev;
	return backing_ciphertext(bdev) ?: bdev;
}

static struct spdk_bdev *
// NOLINTNEXTLINE(misc-no-recursion)
backing_search(struct spdk_bdev *bdev, const char *module, int depth)
{
	struct description json;
	struct spdk_bdev *found = backing_is(bdev, module) ? bdev : NULL;

	json.count = 0;
	if (!backing_is(bdev, "nvme") && !backing_is(bdev, "aio") && depth < BACKING_DEPTH_MAX) {
		backing_describe(bdev, &json);
	}
	for (ssize_t i = 0; i < json.count && found == NULL; i++) {
		struct spdk_bdev *base = json.values[i].type == SPDK_JSON_VAL_STRING
						 ? backing_named(&json.values[i])
						 : NULL;

		found = base != NULL && base != bdev ? backing_search(base, module, depth + 1)
						     : NULL;
	}
	return found;
}

bool
backing_has(struct spdk_bdev *bdev, const char *module)
{
	return backing_search(bdev, module, 0) != NULL;
}

int
backing_check_mirror(struct spdk_bdev_desc *desc)
{
	struct spdk_bdev *raid = backing_search(spdk_bdev_desc_get_bdev(desc), "raid", 0);
	char *level = raid != NULL ? backing_field(raid, "raid_level") : NULL;
	int rc = 0;

	if (level != NULL && strcmp(level, "raid1") == 0 && !backing_flag(raid, "superblock")) {
		rc = fail(-EINVAL,
			  "mirror '%s' has no superblock, so after a restart it would take a stale "
			  "or "
			  "blank drive for a good one: give bdev_raid_create -s",
			  spdk_bdev_get_name(raid));
	}
	free(level);
	return rc;
}

static int
backing_check_nvme(const struct spdk_bdev *bdev)
{
	struct spdk_bdev_nvme_opts opts = {};

	if (spdk_bdev_nvme_get_opts != NULL) {
		spdk_bdev_nvme_get_opts(&opts, sizeof(opts));
	}
	if (spdk_bdev_has_write_cache(bdev) && !opts.enable_flush) {
		return fail(
			-EINVAL,
			"SPDK does not pass flushes on to NVMe bdev '%s', which has a write cache: "
			"call bdev_nvme_set_options --enable-flush before it is attached",
			spdk_bdev_get_name(bdev));
	}
	return 0;
}

bool
backing_forgets_zones(struct spdk_bdev_desc *desc)
{
	return backing_is(spdk_bdev_desc_get_bdev(desc), "bdev_zoned_block");
}

bool
backing_is_on_pcie(struct spdk_bdev *bdev)
{
	char *transport = backing_field(bdev, "trtype");
	bool pcie = transport != NULL && strcasecmp(transport, "pcie") == 0;

	free(transport);
	return pcie;
}

/* For a bdev that shows no zones. A host-aware disk takes writes anywhere. */
static int
backing_check_file(struct spdk_bdev *bdev, const char *path)
{
	struct stat st;

	if (path == NULL || stat(path, &st) != 0 || !S_ISBLK(st.st_mode)) {
		return 0;
	}

	struct sysfs_word model = sysfs_read("/sys/dev/block/%u:%u/queue/zoned", major(st.st_rdev),
					     minor(st.st_rdev));

	if (strcmp(model.text, "host-managed") == 0) {
		return fail(-EINVAL,
			    "%s bdev '%s' hides the zones of the host-managed disk '%s': use "
			    "bdev_zbd_create instead",
			    spdk_bdev_get_module_name(bdev), spdk_bdev_get_name(bdev), path);
	}
	return 0;
}

static int backing_check(struct spdk_bdev *bdev, bool flushed, int depth);

static int
// NOLINTNEXTLINE(misc-no-recursion)
backing_check_base(const struct spdk_bdev *top, struct spdk_bdev *base, bool flushed, int depth)
{
	if (spdk_bdev_is_zoned(base) && !spdk_bdev_is_zoned(top)) {
		return fail(-EINVAL, "bdev '%s' hides the zones of '%s': use that directly",
			    spdk_bdev_get_name(top), spdk_bdev_get_name(base));
	}
	/* An FTL bdev answers a flush itself. */
	return backing_check(base, flushed && !backing_is(top, "ftl"), depth + 1);
}

static int
// NOLINTNEXTLINE(misc-no-recursion)
backing_check(struct spdk_bdev *bdev, bool flushed, int depth)
{
	struct description json;
	bool stacked = false;

	if (backing_is(bdev, "xnvme")) {
		return fail(-EINVAL,
			    "xnvme bdev '%s' cannot be flushed: use an aio bdev in its place",
			    spdk_bdev_get_name(bdev));
	}
	if (backing_is(bdev, "uring")) {
		return fail(
			-EINVAL,
			"uring bdev '%s' cannot be flushed through the bdev on top of it: use it "
			"directly, or an aio bdev in its place",
			spdk_bdev_get_name(bdev));
	}
	if (backing_is(bdev, "nvme") && flushed) {
		return backing_check_nvme(bdev);
	}
	if (backing_is(bdev, "aio")) {
		char *path = backing_field(bdev, "filename");
		int rc = backing_check_file(bdev, path);

		free(path);
		if (rc != 0) {
			return rc;
		}
	}
	json.count = 0;
	if (!backing_is(bdev, "nvme") && !backing_is(bdev, "aio") && depth < BACKING_DEPTH_MAX) {
		backing_describe(bdev, &json);
	}
	/* Modules name their bases in fields of many names. */
	for (ssize_t i = 0; i < json.count; i++) {
		struct spdk_bdev *base = json.values[i].type == SPDK_JSON_VAL_STRING
						 ? backing_named(&json.values[i])
						 : NULL;
		int rc = base != NULL && base != bdev
				 ? backing_check_base(bdev, base, flushed, depth)
				 : 0;

		stacked |= base != NULL && base != bdev;
		if (rc != 0) {
			return rc;
		}
	}
	/* A malloc bdev reports a cache, but is nothing else. */
	if (!stacked && !flushed && spdk_bdev_has_write_cache(bdev) &&
	    !backing_is(bdev, "malloc")) {
		return fail(
			-EINVAL,
			"bdev '%s' has a write cache, and no flush reaches it: turn the cache off, "
			"or use the drive directly",
			spdk_bdev_get_name(bdev));
	}
	return 0;
}

int
backing_check_stack(struct spdk_bdev *bdev, bool flushed)
{
	return backing_check(bdev, flushed, 0);
}

/*
 * udev holds a shared flock while it probes a disk, and then we can only share that. It still keeps
 * out whoever wants the exclusive one, and a record lock keeps out a store that shares it too.
 */
static bool
backing_lock(int fd, bool writing)
{
	struct flock record = {.l_type = writing ? F_WRLCK : F_RDLCK, .l_whence = SEEK_SET};

	return flock(fd, LOCK_EX | LOCK_NB) == 0 ||
	       (flock(fd, LOCK_SH | LOCK_NB) == 0 && fcntl(fd, F_OFD_SETLK, &record) == 0);
}

int
backing_open(struct spdk_bdev *bdev, bool writing, int *fd)
{
	int rc = 0;

	*fd = -1;
	if (!backing_is(bdev, "aio") && !backing_is(bdev, "uring")) {
		return 0;
	}
	if (spdk_bdev_is_zoned(bdev)) {
		return fail(
			-EINVAL,
			"uring bdev '%s' reports its zones wrongly: use bdev_zbd_create instead",
			spdk_bdev_get_name(bdev));
	}
	if (writing && backing_flag(bdev, "readonly")) {
		return fail(-EINVAL, "bdev '%s' is read-only: a store on it opens only read_only",
			    spdk_bdev_get_name(bdev));
	}

	char *path = backing_field(bdev, "filename");

	if (path == NULL) {
		return fail(-EIO, "bdev '%s' does not name its file", spdk_bdev_get_name(bdev));
	}
	rc = backing_check_file(bdev, path);
	if (rc == 0 && (*fd = open(path, (writing ? O_RDWR : O_RDONLY) | O_CLOEXEC)) < 0) {
		rc = fail_errno("open the bdev's file", path);
	} else if (rc == 0 && !backing_lock(*fd, writing)) {
		rc = fail(-EBUSY, "'%s' is in use by an open store: close that first", path);
	} else if (rc == 0) {
		/* As the bdev has it: where the file system allows. */
		fcntl(*fd, F_SETFL, O_DIRECT);
	}
	free(path);
	return rc;
}

void
backing_close(int fd)
{
	flock(fd, LOCK_UN);
	fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK, .l_whence = SEEK_SET});
	close(fd);
}

int
backing_flush(int fd)
{
	if (fdatasync(fd) != 0) {
		return fail(-EIO, "cannot flush the device: %s", spdk_strerror(errno));
	}
	return 0;
}

int
backing_prepare(int fd, uint64_t offset, uint64_t bytes)
{
	static _Alignas(4096) uint8_t zeros[BACKING_ZEROS_BYTES];
	uint64_t end = offset + bytes;
	struct stat st;

	if (fstat(fd, &st) != 0 || !S_ISREG(st.st_mode) || st.st_blocks * S_BLKSIZE < st.st_size ||
	    (uint64_t)lseek(fd, (off_t)offset, SEEK_HOLE) >= end) {
		return 0;
	}
	/* It only buys speed, so a failure is left for a real write to meet. */
	while (offset < end &&
	       pwrite(fd, zeros, spdk_min(end - offset, sizeof(zeros)), (off_t)offset) > 0) {
		offset += sizeof(zeros);
	}
	return 0;
}

int
backing_unmap(int fd, uint64_t offset, uint64_t bytes)
{
	if (fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset,
		      (off_t)bytes) != 0 &&
	    errno != EOPNOTSUPP) {
		return fail(-EIO, "cannot unmap a zone: %s", spdk_strerror(errno));
	}
	return 0;
}
