/* SPDX-License-Identifier: BSD-3-Clause */

/* Numbered records, written many at a time. It remembers each key's last write. */

#ifndef LWCKV_TEST_STORE_LOAD_H
#define LWCKV_TEST_STORE_LOAD_H

#include "store/rig.h"

#define LOAD_DEPTH 64U
#define LOAD_SERIES_COUNT 20U
#define LOAD_KEY_BYTES 16U
#define LOAD_VALUE_BYTES_MAX (1U << 20)

enum load_order {
	/* Each key once, all over the key space. */
	LOAD_SCATTERED,
	LOAD_SEQUENTIAL,
	LOAD_UNIFORM,
	LOAD_ZIPFIAN,
	LOAD_FALLING,
	/* Twenty rising ones, side by side. The count of keys must be a multiple of that. */
	LOAD_SERIES,
};

struct load {
	struct rig *rig;
	uint32_t keys;
	uint32_t value_bytes;
	/* If not NULL: each key's size. Puts then take any size, up to what `room` has left. */
	uint32_t *sizes;
	uint64_t room;
	uint64_t random;
	/* That of the puts. */
	uint64_t lifetime;
	/* Moves the start of an order, or its hot keys. */
	uint32_t first_turn;
	/* For each key, the number of its last write, or 0 if it is absent. */
	uint32_t *stamps;
	uint32_t stamp;
	uint32_t in_flight;
	uint64_t failures;
	struct load_slot {
		struct load *load;
		bool busy;
		uint32_t index;
		uint32_t older_stamp;
		char key[LOAD_KEY_BYTES + 1];
		struct iovec value;
	} slots[LOAD_DEPTH];
};

/* With as many keys as count for that many bytes. */
void load_init(struct load *load, struct rig *rig, uint64_t charge, uint32_t value_bytes);
/* With sizes from 0 to 1 MiB, that keep the keys at that many bytes. */
void load_init_mixed(struct load *load, struct rig *rig, uint64_t charge);
void load_fini(struct load *load);

/* Puts that fail with -ENOSPC are counted. */
void load_write_all(struct load *load, enum load_order order, uint64_t count);

/* The same with a flush. Returns the write amplification. */
double load_put(struct load *load, enum load_order order, uint64_t count);

/* Gets keys that were written, and checks their values. */
void load_get(struct load *load, enum load_order order, uint64_t count);

/* Deletes the keys whose number is not a multiple of this. */
void load_thin(struct load *load, uint32_t keep_one_in);

/* Deletes the keys with these numbers. */
void load_delete(struct load *load, uint32_t first, uint32_t end);

/* Scans the whole store, which must hold just what was written. */
void load_check(struct load *load);
/* The same for the keys with these numbers, at a snapshot unless that is 0. */
void load_scan(const struct load *load, uint32_t first, uint32_t end, uint64_t snapshot);

#endif
