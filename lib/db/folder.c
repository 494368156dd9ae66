/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A store's folder, as `make run` has it too. Its `device` is a sparse file, in which a zone that
 * is freed becomes a hole, and which doubles whenever the store is half full.
 */

#include "db/db.h"

#include <sys/file.h>

#include "spdk/json.h"
#include "spdk/string.h"

#define FOLDER_FIRST_BYTES (2ULL << 30)
/* While this file is there, `device` holds nothing yet. */
#define FOLDER_MARK "creating"

static int
folder_fail(const struct folder *folder, const char *what)
{
	return host_fail(errno == ENOENT ? -ENODEV : -errno, "cannot %s '%s': %s", what,
			 folder->path, spdk_strerror(errno));
}

static int
folder_file(const struct folder *folder, const char *name, int flags)
{
	return openat(folder->dir_fd, name, flags | O_CLOEXEC, 0600);
}

static bool
folder_has(const struct folder *folder, const char *name)
{
	return faccessat(folder->dir_fd, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0 || errno != ENOENT;
}

static bool
folder_touch(const struct folder *folder, const char *name, int flags)
{
	int fd = folder_file(folder, name, flags);

	return fd >= 0 && (fsync(fd) | close(fd)) == 0;
}

/* Past the limit the kernel would send a signal that ends the program. */
static bool
folder_resize(const struct folder *folder, uint64_t bytes)
{
	struct rlimit limit;

	errno = EFBIG;
	return (getrlimit(RLIMIT_FSIZE, &limit) != 0 || bytes <= limit.rlim_cur) &&
	       ftruncate(folder->device_fd, (off_t)bytes) == 0 && fsync(folder->device_fd) == 0;
}

static int
folder_lock(struct folder *folder, const char *path, bool creates)
{
	snprintf(folder->path, sizeof(folder->path), "%s", path);
	if (creates && mkdir(path, 0700) != 0 && errno != EEXIST) {
		return folder_fail(folder, "make the folder");
	}
	if ((folder->dir_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0) {
		return folder_fail(folder, "open the folder");
	}
	if (!creates && (!folder_has(folder, "device") || folder_has(folder, FOLDER_MARK))) {
		return host_fail(-ENODEV, "the folder '%s' holds no store", path);
	}
	folder->lock_fd = folder_file(folder, "lock", O_RDONLY | O_CREAT);
	if (folder->lock_fd < 0) {
		return folder_fail(folder, "lock the folder");
	}
	if (flock(folder->lock_fd, LOCK_EX | LOCK_NB) != 0) {
		return errno == EWOULDBLOCK
			       ? host_fail(-EBUSY,
					   "the store in '%s' is open, in this process or another",
					   path)
			       : folder_fail(folder, "lock the folder");
	}
	return 0;
}

static int
folder_open_device(struct folder *folder, bool read_only)
{
	if (folder_has(folder, "pm")) {
		snprintf(folder->pm_path, sizeof(folder->pm_path), "%s/pm", folder->path);
	} else if (!folder_has(folder, "device") &&
		   (!folder_touch(folder, FOLDER_MARK, O_WRONLY | O_CREAT) ||
		    fsync(folder->dir_fd) != 0)) {
		return folder_fail(folder, "write to the folder");
	}
	folder->is_new = folder_has(folder, FOLDER_MARK);
	if (folder->is_new) {
		folder->pm_path[0] = '\0';
	}
	folder->device_fd = folder_file(
		folder, "device", read_only ? O_RDONLY : O_RDWR | (folder->is_new ? O_CREAT : 0));
	if (folder->device_fd < 0) {
		return folder_fail(folder, "open the file `device` in");
	}
	if (folder->is_new &&
	    (!folder_resize(folder, 0) || !folder_resize(folder, FOLDER_FIRST_BYTES))) {
		return folder_fail(folder, "make a sparse file in");
	}
	return 0;
}

static void
folder_write_name(struct spdk_json_write_ctx *w, const void *db)
{
	spdk_json_write_named_string(w, "name", ((const struct lwckv_db *)db)->name);
}

/* By its descriptor, since a path need not be UTF-8, and the program may change its directory. */
static void
folder_write_bdev(struct spdk_json_write_ctx *w, const void *arg)
{
	const struct lwckv_db *db = arg;

	folder_write_name(w, db);
	spdk_json_write_named_string_fmt(w, "filename", "/proc/self/fd/%d", db->folder.device_fd);
	spdk_json_write_named_uint32(w, "block_size", 4096);
	spdk_json_write_named_bool(w, "readonly",
				   (fcntl(db->folder.device_fd, F_GETFL) & O_ACCMODE) == O_RDONLY);
	spdk_json_write_named_bool(w, "fallocate", true);
}

int
folder_open(struct lwckv_db *db, const char *path, const struct lwckv_db_opts *opts)
{
	struct folder *folder = &db->folder;
	int rc = folder_lock(folder, path, !opts->must_exist && !opts->read_only);

	rc = rc ?: folder_open_device(folder, opts->read_only);
	rc = rc ?: host_configure("bdev_aio_create", folder_write_bdev, db);
	folder->has_bdev = rc == 0;
	return rc;
}

int
folder_settle(struct folder *folder)
{
	if (unlinkat(folder->dir_fd, FOLDER_MARK, 0) != 0 || fsync(folder->dir_fd) != 0) {
		return folder_fail(folder, "write to the folder");
	}
	/* For the folder's own name. Its parent need not be readable. */
	folder_touch(folder, "..", O_RDONLY);
	return 0;
}

static int
folder_start_growth(struct host_call *call)
{
	return lwckv_grow_store(db_call_of(call)->db->channel, db_done, db_call_of(call));
}

bool
folder_grow(struct lwckv_db *db, uint64_t capacity_bytes)
{
	struct db_call call = {{folder_start_growth, true}, db};
	struct stat st;

	if (!db->folder.has_bdev) {
		return false;
	}
	pthread_mutex_lock(&db->growing);
	/* After a crash the file may have its new size already. */
	if (db->capacity_bytes == capacity_bytes && fstat(db->folder.device_fd, &st) == 0 &&
	    ((uint64_t)st.st_size > 2 * capacity_bytes ||
	     folder_resize(&db->folder, 2 * (uint64_t)st.st_size)) &&
	    host_configure("bdev_aio_rescan", folder_write_name, db) == 0 &&
	    host_run(&call.host) == 0) {
		db->capacity_bytes = call.result.size;
	}
	pthread_mutex_unlock(&db->growing);
	return db->capacity_bytes > capacity_bytes;
}

void
folder_close(struct lwckv_db *db)
{
	struct folder *folder = &db->folder;
	int fds[] = {folder->device_fd, folder->lock_fd, folder->dir_fd};

	if (folder->has_bdev) {
		host_configure("bdev_aio_delete", folder_write_name, db);
	}
	/* The child of a fork has the descriptor too. */
	flock(folder->lock_fd, LOCK_UN);
	for (size_t i = 0; i < SPDK_COUNTOF(fds); i++) {
		if (fds[i] >= 0) {
			close(fds[i]);
		}
	}
}
