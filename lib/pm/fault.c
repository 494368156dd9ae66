/* SPDX-License-Identifier: BSD-3-Clause */

#include "pm/fault.h"

#include <stdatomic.h>

#include "spdk/env.h"

#include "util/cause.h"

#define FAULT_FILES_MAX 1024U
#define FAULT_PAGE_BYTES 4096U

/* A signal handler reads these, so there is no lock. It follows no pointer but its own file's. */
static struct {
	struct pm_file *_Atomic file;
	_Atomic uintptr_t start;
	_Atomic uintptr_t end;
} g_watched[FAULT_FILES_MAX];
static pthread_once_t g_registered = PTHREAD_ONCE_INIT;

/* A DAX device is mapped in pages of 2 MiB or 1 GiB, which can only be replaced whole. */
static void
pm_fault_replace(uintptr_t address)
{
	for (uintptr_t bytes = FAULT_PAGE_BYTES; bytes <= 1UL << 30; bytes <<= 9) {
		if (mmap((void *)(address / bytes * bytes), bytes, PROT_READ | PROT_WRITE,
			 MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED) {
			return;
		}
		if (errno != EINVAL) {
			break;
		}
	}
	abort();
}

static void
pm_fault_handle(const void *address, void *arg)
{
	for (uint32_t i = 0; i < FAULT_FILES_MAX; i++) {
		if ((uintptr_t)address >= g_watched[i].start &&
		    (uintptr_t)address < g_watched[i].end) {
			atomic_load(&g_watched[i].file)->faulted = true;
			pm_fault_replace((uintptr_t)address);
		}
	}
}

/* SPDK owns the signal, and returns from it, so without this a fault would repeat for ever. */
static void
pm_fault_register(void)
{
	spdk_pci_register_error_handler(pm_fault_handle, NULL);
}

int
pm_fault_watch(struct pm_file *file)
{
	pthread_once(&g_registered, pm_fault_register);
	for (uint32_t i = 0; i < FAULT_FILES_MAX; i++) {
		struct pm_file *none = NULL;

		if (atomic_compare_exchange_strong(&g_watched[i].file, &none, file)) {
			g_watched[i].start = (uintptr_t)file->base;
			g_watched[i].end = (uintptr_t)file->base + file->bytes;
			return 0;
		}
	}
	return fail(-E2BIG, "a process can have %u stores open", FAULT_FILES_MAX);
}

void
pm_fault_unwatch(struct pm_file *file)
{
	for (uint32_t i = 0; i < FAULT_FILES_MAX; i++) {
		if (g_watched[i].file == file) {
			g_watched[i].end = 0;
			g_watched[i].file = NULL;
		}
	}
}
