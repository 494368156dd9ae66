/* SPDX-License-Identifier: BSD-3-Clause */

#include "pm/file.h"

#include <libpmem.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "spdk/log.h"

#include "pm/fault.h"
#include "pm/nvdimm.h"
#include "util/cause.h"

#define PM_AHEAD_BYTES (128U << 10)

static int
pm_file_lock(struct pm_file *file, const char *path, int flags)
{
	file->fd = open(
		path, (file->read_only ? O_RDONLY : O_RDWR) | O_NONBLOCK | O_CLOEXEC | flags, 0600);
	if (file->fd < 0) {
		return fail_errno(flags & O_CREAT ? "create the PM file" : "open the PM file",
				  path);
	}
	if (flock(file->fd, LOCK_EX | LOCK_NB) != 0) {
		return fail(-EBUSY, "the PM file '%s' is in use by an open store: close that first",
			    path);
	}
	return 0;
}

/* Of a file, or of the folder that it will be in. */
static bool
pm_is_volatile(const struct stat *st, const struct statfs *fs)
{
	if (S_ISCHR(st->st_mode)) {
		return nvdimm_survey(st).persistent_regions == 0 ||
		       nvdimm_survey(st).volatile_regions > 0;
	}
	return fs->f_type == TMPFS_MAGIC || fs->f_type == RAMFS_MAGIC ||
	       fs->f_type == HUGETLBFS_MAGIC || nvdimm_survey(st).volatile_regions > 0;
}

/* libpmem can be told to call anything persistent memory, so the kernel is asked too. */
static enum pm_kind
pm_file_kind(const struct pm_file *file, bool is_pmem)
{
	struct statx attributes;

	if (file->device) {
		return PM_DAX;
	}
	if (statx(file->fd, "", AT_EMPTY_PATH, 0, &attributes) == 0 &&
	    (attributes.stx_attributes_mask & ~attributes.stx_attributes & STATX_ATTR_DAX)) {
		return PM_FILE;
	}
	return is_pmem ? PM_DAX : PM_FILE;
}

static bool
pm_is_dax_device(const struct stat *st)
{
	char link[64], target[PATH_MAX];

	snprintf(link, sizeof(link), "/sys/dev/char/%u:%u/subsystem", major(st->st_rdev),
		 minor(st->st_rdev));
	return S_ISCHR(st->st_mode) && realpath(link, target) != NULL &&
	       strcmp(strrchr(target, '/'), "/dax") == 0;
}

/* Device DAX has no private mappings, so a read-only open works on a copy. */
static void *
pm_file_copy_device(const char *path, size_t *bytes)
{
	struct pm_file shared = {.base = pmem_map_file(path, 0, 0, 0, bytes, NULL)};

	if (shared.base == NULL) {
		return MAP_FAILED;
	}
	shared.bytes = *bytes;

	void *base = pm_fault_watch(&shared) != 0 ? MAP_FAILED
						  : mmap(NULL, *bytes, PROT_READ | PROT_WRITE,
							 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	/* Where it has a memory error, the copy has zeros, which are damage like any other. */
	if (base != MAP_FAILED) {
		memcpy(base, shared.base, *bytes);
	}
	pm_fault_unwatch(&shared);
	pmem_unmap(shared.base, *bytes);
	return base;
}

static void *
pm_file_map_private(struct pm_file *file, const char *path, size_t *bytes)
{
	void *base = file->device ? pm_file_copy_device(path, bytes)
				  : mmap(NULL, *bytes, PROT_READ | PROT_WRITE,
					 MAP_PRIVATE | MAP_NORESERVE, file->fd, 0);

	return base != MAP_FAILED ? base : NULL;
}

static int
pm_file_map(struct pm_file *file, const char *path)
{
	struct statfs fs;
	struct stat st;
	int is_pmem = 0;

	if (fstat(file->fd, &st) != 0 || fstatfs(file->fd, &fs) != 0) {
		return fail_errno("examine the PM file", path);
	}
	file->device = !S_ISREG(st.st_mode);
	if (file->device && !pm_is_dax_device(&st)) {
		return fail(-EINVAL, "pm_path '%s' is not a regular file or a DAX device", path);
	}
	if (!file->device && st.st_size == 0) {
		return 0;
	}

	size_t bytes = (size_t)st.st_size;

	file->base = file->read_only ? pm_file_map_private(file, path, &bytes)
				     : pmem_map_file(path, 0, 0, 0, &bytes, &is_pmem);
	if (file->base == NULL) {
		return fail_errno("map the PM file", path);
	}
	file->bytes = bytes;
	file->kind = pm_is_volatile(&st, &fs) ? PM_VOLATILE
					      : pm_file_kind(file, is_pmem || file->read_only);
	file->shutdown_stamp = file->kind == PM_DAX ? nvdimm_survey(&st).shutdown_stamp : 0;
	/* A fault's read-ahead makes folios of up to 2 MiB, and a sync writes each dirty one whole.
	 */
	if (file->kind == PM_FILE && !file->read_only) {
		madvise(file->base, file->bytes, MADV_RANDOM);
	}
	return pm_fault_watch(file);
}

static void
pm_file_unmap(struct pm_file *file)
{
	pm_fault_unwatch(file);
	if (file->kind == PM_NONE) {
		file->base = NULL;
	}
	if (file->base != NULL && file->read_only) {
		munmap(file->base, file->bytes);
	} else if (file->base != NULL) {
		pmem_unmap(file->base, file->bytes);
	}
	file->base = NULL;
	file->bytes = 0;
}

static void
pm_folder_of(const char *path, char folder[PATH_MAX])
{
	const char *slash = strrchr(path, '/');

	snprintf(folder, PATH_MAX, "%.*s", slash != NULL ? (int)(slash - path + 1) : 1,
		 slash != NULL ? path : ".");
}

static int
pm_file_sync_name(const char *path)
{
	char folder[PATH_MAX];

	pm_folder_of(path, folder);

	int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	/* EINVAL: its file system has nothing to sync. */
	int rc = fd < 0 || (fsync(fd) != 0 && errno != EINVAL)
			 ? fail_errno("sync the folder", folder)
			 : 0;

	if (fd >= 0) {
		close(fd);
	}
	return rc;
}

int
pm_file_open(struct pm_file *file, const char *path)
{
	int rc = pm_file_lock(file, path, 0);

	return rc != 0 ? rc : pm_file_map(file, path);
}

int
pm_file_prepare(const struct pm_file *file, const char *path)
{
	struct stat st;

	if (file->device || file->read_only) {
		return 0;
	}
	/* A copy may have holes, and a write to one in a full file system is a SIGBUS. Only tmpfs
	 * counts no blocks but those of data. */
	if (fstat(file->fd, &st) == 0 &&
	    (file->kind != PM_VOLATILE || st.st_blocks * S_BLKSIZE < st.st_size) &&
	    fallocate(file->fd, 0, 0, st.st_size) != 0 && errno != EOPNOTSUPP) {
		return fail_errno("allocate the PM file", path);
	}
	/* This read-ahead makes single pages. The kernel cuts a long one short. */
	for (uint64_t at = 0; file->kind == PM_FILE && at < file->bytes; at += PM_AHEAD_BYTES) {
		posix_fadvise(file->fd, (off_t)at, PM_AHEAD_BYTES, POSIX_FADV_WILLNEED);
	}
	return 0;
}

int
pm_file_check_room(struct pm_file *file, const char *path, uint64_t bytes)
{
	char folder[PATH_MAX];
	struct stat st = {};
	struct statfs fs;

	if (file->device) {
		return bytes <= file->bytes
			       ? 0
			       : fail(-EINVAL, "the DAX device '%s' holds only %" PRIu64 " MiB",
				      path, file->bytes >> 20);
	}
	pm_folder_of(path, folder);
	if (file->fd >= 0 ? fstat(file->fd, &st) != 0 || fstatfs(file->fd, &fs) != 0
			  : eaccess(folder, W_OK | X_OK) != 0 || stat(folder, &st) != 0 ||
				    statfs(folder, &fs) != 0) {
		return fail_errno("create the PM file", path);
	}
	file->kind = pm_is_volatile(&st, &fs) ? PM_VOLATILE : file->kind;

	/* The blocks that the file has now come back first. */
	uint64_t room = (geteuid() == 0 ? fs.f_bfree : fs.f_bavail) * fs.f_frsize +
			(file->fd >= 0 ? (uint64_t)st.st_blocks * S_BLKSIZE : 0);

	/* ramfs, and a tmpfs without a limit, count no blocks. */
	if (fs.f_blocks != 0 && bytes > room) {
		return fail(-ENOSPC,
			    "the PM file '%s' needs %" PRIu64 " MiB, and its file system has room "
			    "for %" PRIu64,
			    path, bytes >> 20, room >> 20);
	}
	return 0;
}

int
pm_file_create(struct pm_file *file, const char *path, uint64_t bytes)
{
	bool absent = file->fd < 0;
	int rc = absent ? pm_file_lock(file, path, O_CREAT | O_EXCL) : 0;

	if (rc != 0) {
		return rc;
	}
	/* What a device held is harmless: nothing in it has the new file's checksums. */
	if (file->device) {
		return pm_file_check_room(file, path, bytes);
	}
	pm_file_unmap(file);
	/* Every block is allocated now: a write to a hole in a full file system is a SIGBUS. */
	if (ftruncate(file->fd, 0) != 0 ||
	    (errno = posix_fallocate(file->fd, 0, (off_t)bytes)) != 0 || fsync(file->fd) != 0) {
		rc = fail_errno("allocate the PM file", path);
		if (absent) {
			unlink(path);
		}
		return rc;
	}
	rc = pm_file_sync_name(path);
	return rc != 0 ? rc : pm_file_map(file, path);
}

int
pm_file_set_aside(struct pm_file *file, const char *path)
{
	char real[PATH_MAX], aside[PATH_MAX + 32];
	int rc = -1;

	if (file->device) {
		return 0;
	}
	/* A link stays, and leads to the new file. */
	errno = realpath(path, real) != NULL ? EEXIST : errno;
	for (uint32_t number = 1; rc != 0 && errno == EEXIST; number++) {
		snprintf(aside, sizeof(aside), "%s.refused-%u", real, number);
		rc = renameat2(AT_FDCWD, real, AT_FDCWD, aside, RENAME_NOREPLACE);
	}
	if (rc != 0) {
		return fail_errno("rename the refused PM file", path);
	}
	SPDK_WARNLOG("the refused PM file is kept as '%s'\n", aside);
	pm_file_close(file);
	rc = pm_file_lock(file, real, O_CREAT | O_EXCL);
	return rc != 0 ? rc : pm_file_sync_name(real);
}

void
pm_file_warm(struct pm_file *file, uint64_t offset, uint64_t bytes)
{
	/* Kernels before 5.14 decline. */
	madvise(file->base + offset, bytes,
		file->kind == PM_FILE || file->read_only ? MADV_POPULATE_READ
							 : MADV_POPULATE_WRITE);
}

int
pm_file_sync(struct pm_file *file)
{
	if (pmem_msync(file->base, file->bytes) != 0) {
		file->sync_failed = true;
		return fail(-EIO, "cannot sync the PM file: %s", pmem_errormsg());
	}
	return 0;
}

bool
pm_file_settle(struct pm_file *file)
{
	pm_file_fence(file);
	return pmem_deep_drain(file->base, file->bytes) == 0 && !file->faulted;
}

int
pm_file_erase(struct pm_file *file, const char *path)
{
	static const uint8_t zeros[4096];
	struct stat ours, named;

	if (file->kind == PM_NONE) {
		return 0;
	}
	if (file->device) {
		for (uint64_t offset = 0; offset < file->bytes; offset += sizeof(zeros)) {
			pm_file_write(file, offset, zeros, sizeof(zeros));
		}
		pmem_drain();
		return file->faulted ? fail(-EIO,
					    "cannot erase all of '%s', which has a memory error: "
					    "see ndctl clear-errors",
					    path)
				     : 0;
	}
	pm_file_unmap(file);
	if (ftruncate(file->fd, 0) != 0 || fsync(file->fd) != 0) {
		return fail_errno("erase the PM file", path);
	}
	if (fstat(file->fd, &ours) == 0 && lstat(path, &named) == 0 &&
	    ours.st_dev == named.st_dev && ours.st_ino == named.st_ino) {
		unlink(path);
	}
	return 0;
}

void
pm_file_close(struct pm_file *file)
{
	pm_file_unmap(file);
	/* The kernel now calls those pages clean. The next open must read what the disk has. */
	if (file->sync_failed) {
		posix_fadvise(file->fd, 0, 0, POSIX_FADV_DONTNEED);
	}
	if (file->fd >= 0) {
		close(file->fd);
	}
	*file = PM_FILE_CLOSED;
}

void
pm_file_write(struct pm_file *file, uint64_t offset, const void *lines, size_t bytes)
{
	assert(offset % PM_LINE_BYTES == 0 && bytes % PM_LINE_BYTES == 0);
	assert(offset + bytes <= file->bytes);
	if (file->kind == PM_FILE || file->read_only) {
		memcpy(file->base + offset, lines, bytes);
	} else {
		pmem_memcpy(file->base + offset, lines, bytes,
			    PMEM_F_MEM_NONTEMPORAL | PMEM_F_MEM_NODRAIN);
	}
}

void
pm_file_fence(struct pm_file *file)
{
	if (file->kind != PM_FILE && file->kind != PM_NONE) {
		pmem_drain();
	}
}
