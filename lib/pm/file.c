/* SPDX-License-Identifier: BSD-3-Clause */

#include "pm/file.h"

#include <libpmem.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/vfs.h>

#include "pm/fault.h"
#include "util/cause.h"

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

static bool
pm_fs_is_volatile(const struct statfs *fs)
{
	return fs->f_type == TMPFS_MAGIC || fs->f_type == RAMFS_MAGIC;
}

static int
pm_file_map(struct pm_file *file, const char *path)
{
	struct statfs fs;
	struct stat st;
	size_t bytes;
	int is_pmem;

	if (fstat(file->fd, &st) != 0 || fstatfs(file->fd, &fs) != 0) {
		return fail_errno("examine the PM file", path);
	}
	if (!S_ISREG(st.st_mode)) {
		return fail(-EINVAL, "pm_path '%s' is not a regular file", path);
	}
	if (st.st_size == 0) {
		return 0;
	}
	if (file->read_only) {
		void *base = mmap(NULL, (size_t)st.st_size, PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_NORESERVE, file->fd, 0);

		if (base == MAP_FAILED) {
			return fail_errno("map the PM file", path);
		}
		*file = (struct pm_file){base, (uint64_t)st.st_size,
					 pm_fs_is_volatile(&fs) ? PM_VOLATILE : PM_FILE, file->fd,
					 true};
		return pm_fault_watch(file);
	}
	file->base = pmem_map_file(path, 0, 0, 0, &bytes, &is_pmem);
	if (file->base == NULL) {
		return fail_errno("map the PM file", path);
	}
	file->bytes = bytes;
	if (pm_fs_is_volatile(&fs)) {
		file->kind = PM_VOLATILE;
	} else {
		file->kind = is_pmem ? PM_DAX : PM_FILE;
	}
	/* Take the page faults here and not on the reactor. Kernels before 5.14 decline. */
	madvise(file->base, bytes,
		file->kind == PM_FILE ? MADV_POPULATE_READ : MADV_POPULATE_WRITE);
	return pm_fault_watch(file);
}

static void
pm_file_unmap(struct pm_file *file)
{
	pm_fault_unwatch(file);
	if (file->base != NULL && file->read_only) {
		munmap(file->base, file->bytes);
	} else if (file->base != NULL) {
		pmem_unmap(file->base, file->bytes);
	}
	file->base = NULL;
	file->bytes = 0;
}

static int
pm_file_sync_name(const char *path)
{
	const char *slash = strrchr(path, '/');
	char folder[PATH_MAX] = ".";

	if (slash != NULL) {
		snprintf(folder, sizeof(folder), "%.*s", (int)(slash - path + 1), path);
	}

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
pm_file_create(struct pm_file *file, const char *path, uint64_t bytes)
{
	bool absent = file->fd < 0;
	int rc = absent ? pm_file_lock(file, path, O_CREAT | O_EXCL) : 0;

	if (rc != 0) {
		return rc;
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
pm_file_sync(struct pm_file *file)
{
	if (pmem_msync(file->base, file->bytes) != 0) {
		return fail(-EIO, "cannot sync the PM file: %s", pmem_errormsg());
	}
	return 0;
}

void
pm_file_close(struct pm_file *file)
{
	pm_file_unmap(file);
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
	if (file->kind != PM_FILE) {
		pmem_drain();
	}
}
