/* SPDX-License-Identifier: BSD-3-Clause */

/* A value that lies in the caller's iovecs. */

#ifndef LWCKV_UTIL_IOV_H
#define LWCKV_UTIL_IOV_H

#include "spdk/stdinc.h"
#include "spdk/util.h"

struct iovs {
	const struct iovec *iov;
	int count;
};

/* An iovec counts for 4 GiB at most, so the sum cannot overflow. */
static inline uint64_t
iovs_bytes(struct iovs iovs)
{
	uint64_t bytes = 0;

	for (int i = 0; i < iovs.count; i++) {
		bytes += spdk_min(iovs.iov[i].iov_len, UINT32_MAX);
	}
	return bytes;
}

/* The rest of the iovec that holds this byte. Past the end it is empty. */
static inline struct iovec
iovs_at(struct iovs iovs, uint64_t offset)
{
	for (int i = 0; i < iovs.count; offset -= iovs.iov[i++].iov_len) {
		if (offset < iovs.iov[i].iov_len) {
			return (struct iovec){(uint8_t *)iovs.iov[i].iov_base + offset,
					      iovs.iov[i].iov_len - offset};
		}
	}
	return (struct iovec){};
}

/* Copies to or from the iovecs, from `offset` on and as far as they reach. */
static inline void
iovs_copy(struct iovs iovs, uint64_t offset, void *flat, size_t bytes, bool into)
{
	for (int i = 0; bytes > 0 && i < iovs.count; i++) {
		const struct iovec *iov = &iovs.iov[i];
		size_t skip = spdk_min(offset, iov->iov_len);
		size_t piece = spdk_min(bytes, iov->iov_len - skip);

		offset -= skip;
		if (piece > 0) {
			uint8_t *part = (uint8_t *)iov->iov_base + skip;

			memcpy(into ? part : flat, into ? flat : part, piece);
			flat = (uint8_t *)flat + piece;
			bytes -= piece;
		}
	}
}

#endif
