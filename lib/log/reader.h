/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Reads the log back, with several reads in flight. It ends at the first page that is not whole,
 * unless the manifest or a later page says that this one was durable: then that is damage.
 */

#ifndef LWCKV_LOG_READER_H
#define LWCKV_LOG_READER_H

#include "log/wal.h"

#define LOG_READS 8U

struct log_read {
	struct device_io io;
	struct log_page *pages;
	bool ended;
	/* Its records were taken, and `io` is the write of its pages. */
	bool checked;
	int rc;
	/* Of its first page, in the log and in its span. */
	uint64_t number;
	uint32_t place;
	uint32_t span;
	uint32_t count;
};

struct log_reader {
	struct wal *wal;
	/* Gets each record, and returns 0 or an error. */
	int (*take)(void *arg, const struct log_entry *entry);
	void *arg;
	/* The operator accepts a loss; damage was found, so pages that are not whole are passed
	 * over. */
	bool accept_loss;
	bool skipping;
	/*
	 * On a mirror: pages that the manifest does not know as durable may be on one drive alone.
	 * They are written back, before a commit says that they are.
	 */
	bool writes_back;

	/* A ring. `next` is the page that the next read starts at. */
	struct log_read reads[LOG_READS];
	uint32_t sent;
	uint32_t taken;
	uint32_t read_pages;
	uint64_t next;
	/* The first page that is not whole, or UINT64_MAX; how many such have come in a row. */
	uint64_t hole;
	uint32_t searched;

	/* The record that goes on in the next page: `left` more bytes of it, after `gathered`. */
	struct record record;
	struct log_entry entry;
	uint8_t *bytes;
	uint32_t gathered;
	uint32_t left;
	/* A record begins at the start of the next page, or goes on there. */
	bool in_step;

	/* Where the last whole batch ends, for wal_end_at(), and the mark there. */
	uint64_t end_pages;
	uint32_t end_bytes;
	struct pm_mark mark;
	/* The new records since. */
	uint64_t batch_records;
};

/* After wal_adopt(). The caller then sets `take`, `arg` and `writes_back`. */
int log_reader_init(struct log_reader *reader, struct wal *wal, bool accept_loss,
		    struct arena *arena);

/* A step. */
int log_reader_run(struct log_reader *reader, struct flow *flow);

#endif
