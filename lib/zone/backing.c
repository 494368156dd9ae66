/* SPDX-License-Identifier: BSD-3-Clause */

#include "zone/backing.h"

#include <sys/file.h>

#include "spdk/bdev.h"
#include "spdk/json.h"
#include "spdk/string.h"

#include "util/cause.h"

#define BACKING_JSON_VALUES_MAX 64

struct backing_json {
	size_t len;
	char text[2 * PATH_MAX];
};

static int
backing_collect(void *arg, const void *data, size_t size)
{
	struct backing_json *json = arg;

	if (size > sizeof(json->text) - json->len) {
		return -1;
	}
	memcpy(json->text + json->len, data, size);
	json->len += size;
	return 0;
}

/* A string from the bdev's description, which is the only public way to these. The caller frees. */
static char *
backing_describe(struct spdk_bdev *bdev, const char *object_name, const char *field_name)
{
	struct spdk_json_val values[BACKING_JSON_VALUES_MAX], *object, *field;
	struct backing_json json = {};
	struct spdk_json_write_ctx *w = spdk_json_write_begin(backing_collect, &json, 0);

	if (w == NULL) {
		return NULL;
	}
	spdk_json_write_object_begin(w);
	spdk_bdev_dump_info_json(bdev, w);
	spdk_json_write_object_end(w);
	if (spdk_json_write_end(w) != 0) {
		return NULL;
	}

	ssize_t count = spdk_json_parse(json.text, json.len, values, BACKING_JSON_VALUES_MAX, NULL,
					SPDK_JSON_PARSE_FLAG_DECODE_IN_PLACE);

	if (count <= 0 || count > BACKING_JSON_VALUES_MAX ||
	    spdk_json_find(values, object_name, NULL, &object, SPDK_JSON_VAL_OBJECT_BEGIN) != 0 ||
	    spdk_json_find_string(object, field_name, NULL, &field) != 0) {
		return NULL;
	}
	return spdk_json_strdup(field);
}

struct spdk_bdev *
backing_bdev(struct spdk_bdev *bdev)
{
	char *base = backing_describe(bdev, "zoned_block", "base_bdev");

	if (base != NULL) {
		bdev = spdk_bdev_get_by_name(base);
		free(base);
	}
	return bdev;
}

int
backing_open(struct spdk_bdev *bdev, bool writing, int *fd)
{
	const char *module = spdk_bdev_get_module_name(bdev);
	int rc = 0;

	*fd = -1;
	if (strcmp(module, "aio") != 0 && strcmp(module, "uring") != 0) {
		return 0;
	}

	char *path = backing_describe(bdev, module, "filename");

	if (path == NULL) {
		return fail(-EIO, "bdev '%s' does not name its file", spdk_bdev_get_name(bdev));
	}
	*fd = open(path, (writing ? O_RDWR : O_RDONLY) | O_CLOEXEC);
	if (*fd < 0) {
		rc = fail_errno("open the bdev's file", path);
	} else if (flock(*fd, LOCK_EX | LOCK_NB) != 0) {
		rc = fail(-EBUSY, "'%s' is in use by an open store: close that first", path);
	}
	free(path);
	return rc;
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
backing_unmap(int fd, uint64_t offset, uint64_t bytes)
{
	if (fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset,
		      (off_t)bytes) != 0 &&
	    errno != EOPNOTSUPP) {
		return fail(-EIO, "cannot unmap a zone: %s", spdk_strerror(errno));
	}
	return 0;
}
