/* SPDX-License-Identifier: BSD-3-Clause */

#include "manifest/catalog.h"

void
catalog_clear(struct catalog *catalog)
{
	memset(catalog, 0, offsetof(struct catalog, prefixes));
}

void
catalog_copy(struct catalog *to, const struct catalog *from)
{
	memcpy(to, from,
	       offsetof(struct catalog, prefixes) + from->prefix_count * sizeof(struct prefix));
	memcpy(to->keys, from->keys, from->key_bytes);
}

uint32_t
prefixes_below(const struct catalog *catalog, struct key key)
{
	uint32_t low = 0, high = catalog->prefix_count;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (key_compare(prefix_key(catalog, middle), key) < 0) {
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	return low;
}

/* Of this prefix and its parents, the first that the key starts with. */
static uint32_t
prefixes_climb(const struct catalog *catalog, uint32_t index, struct key key)
{
	while (index != PREFIX_NONE && !key_starts_with(key, prefix_key(catalog, index))) {
		index = catalog->prefixes[index].parent;
	}
	return index;
}

static bool
prefixes_have(const struct catalog *catalog, uint32_t index, struct key key)
{
	return index < catalog->prefix_count && key_equal(prefix_key(catalog, index), key);
}

uint32_t
prefixes_match(const struct catalog *catalog, struct key key)
{
	uint32_t index = prefixes_below(catalog, key);

	return prefixes_have(catalog, index, key) ? index : prefixes_climb(catalog, index - 1, key);
}

/* Makes room for `more` prefixes of `bytes` at this place, or with -1 closes the gap. */
static void
prefixes_shift(struct catalog *catalog, uint32_t index, uint32_t at, int more, int bytes)
{
	uint32_t first = index + (more < 0);
	uint32_t offset = at - (uint32_t)spdk_min(bytes, 0);

	memmove(catalog->keys + offset + bytes, catalog->keys + offset,
		catalog->key_bytes - offset);
	memmove(catalog->prefixes + first + more, catalog->prefixes + first,
		(catalog->prefix_count - first) * sizeof(struct prefix));
	catalog->prefix_count += more;
	catalog->key_bytes += bytes;
}

bool
prefixes_set(struct catalog *catalog, struct key key, uint64_t quota_bytes, uint64_t ttl_ms,
	     uint32_t bytes_max)
{
	uint32_t index = prefixes_below(catalog, key);
	struct prefix *prefix = &catalog->prefixes[index];
	uint32_t offset = index > 0 ? prefix[-1].offset + prefix[-1].len : 0;

	if (prefixes_have(catalog, index, key)) {
		catalog->quotas -= prefix->quota_bytes != 0;
		catalog->ttls -= prefix->ttl_ms != 0;
		prefixes_shift(catalog, index, offset, -1, -(int)key.len);
	}
	if (quota_bytes != 0 || ttl_ms != 0) {
		if ((catalog->prefix_count + 1) * PREFIX_BYTES + catalog->key_bytes + key.len >
		    bytes_max) {
			return false;
		}
		prefixes_shift(catalog, index, offset, 1, (int)key.len);
		*prefix = (struct prefix){quota_bytes, ttl_ms, .len = key.len};
		memcpy(catalog->keys + offset, key.bytes, key.len);
		catalog->quotas += quota_bytes != 0;
		catalog->ttls += ttl_ms != 0;
	}
	for (; index < catalog->prefix_count; index++, offset += prefix++->len) {
		prefix->offset = offset;
		prefix->parent = prefixes_climb(catalog, index - 1, prefix_key(catalog, index));
	}
	return true;
}

uint64_t
prefixes_ttl(const struct catalog *catalog, struct key key)
{
	uint32_t index = prefixes_match(catalog, key);

	while (index != PREFIX_NONE && catalog->prefixes[index].ttl_ms == 0) {
		index = catalog->prefixes[index].parent;
	}
	return index != PREFIX_NONE ? catalog->prefixes[index].ttl_ms : 0;
}

uint64_t
bookmarks_oldest(const struct catalog *catalog)
{
	uint64_t oldest = UINT64_MAX;

	for (uint32_t i = 0; i < catalog->bookmark_count; i++) {
		oldest = spdk_min(oldest, catalog->bookmarks[i]);
	}
	return oldest;
}

static bool
bookmarks_remove(struct catalog *catalog, uint64_t seq)
{
	uint32_t before = catalog->bookmark_count;

	catalog->bookmark_count = 0;
	for (uint32_t i = 0; i < before; i++) {
		if (catalog->bookmarks[i] != seq) {
			catalog->bookmarks[catalog->bookmark_count++] = catalog->bookmarks[i];
		}
	}
	return catalog->bookmark_count < before;
}

static void
swaths_trim(struct catalog *catalog)
{
	uint64_t oldest = bookmarks_oldest(catalog);
	uint32_t kept = 0;

	for (uint32_t i = 0; i < catalog->swath_count; i++) {
		if (catalog->swaths[i].seq > oldest) {
			catalog->swaths[kept++] = catalog->swaths[i];
		}
	}
	catalog->swath_count = kept;
}

void
bookmarks_add(struct catalog *catalog, uint64_t seq)
{
	if (!bookmarks_remove(catalog, seq) && catalog->bookmark_count == BOOKMARKS_MAX) {
		bookmarks_remove(catalog, catalog->bookmarks[0]);
	}
	catalog->bookmarks[catalog->bookmark_count++] = seq;
	swaths_trim(catalog);
}

bool
bookmarks_drop(struct catalog *catalog, uint64_t seq)
{
	bool found = bookmarks_remove(catalog, seq);

	swaths_trim(catalog);
	return found;
}

static struct swath
swath_of(const struct erasure *range)
{
	struct swath swath = {range->seq, {spdk_min(range->lower.len, SWATH_KEY_BYTES)}};
	struct key_buf upper;

	key_copy(&upper, range->upper);
	if (upper.len > SWATH_KEY_BYTES) {
		upper.len = SWATH_KEY_BYTES;
		key_pass_prefix(&upper);
	}
	memcpy(swath.lower.bytes, range->lower.bytes, swath.lower.len);
	memcpy(swath.upper.bytes, upper.bytes, swath.upper.len = upper.len);
	return swath;
}

/* It takes in the next. */
static void
swaths_join(struct catalog *catalog, struct swath *swath)
{
	swath->seq = spdk_max(swath->seq, swath[1].seq);
	if (swath->upper.len > 0 &&
	    key_is_below(swath_key(&swath->upper), swath_key(&swath[1].upper))) {
		swath->upper = swath[1].upper;
	}
	catalog->swath_count--;
	memmove(swath + 1, swath + 2,
		(size_t)(catalog->swaths + catalog->swath_count - (swath + 1)) * sizeof(*swath));
}

/* The one with the narrowest gap after it, going by what the keys around that share. */
static struct swath *
swaths_closest(struct catalog *catalog)
{
	struct swath *closest = catalog->swaths;
	uint32_t most = 0;

	for (struct swath *swath = catalog->swaths;
	     swath + 1 < catalog->swaths + catalog->swath_count; swath++) {
		uint32_t shared = key_shared(swath_key(&swath->upper), swath_key(&swath[1].lower));

		closest = shared > most ? swath : closest;
		most = spdk_max(most, shared);
	}
	return closest;
}

static void
swaths_insert(struct catalog *catalog, struct swath new, uint32_t most)
{
	struct swath *first = catalog->swaths, *swath = first + catalog->swath_count++;

	for (; swath > first && key_compare(swath_key(&swath[-1].lower), swath_key(&new.lower)) > 0;
	     swath--) {
		*swath = swath[-1];
	}
	*swath = new;
	for (swath = first; swath + 1 < first + catalog->swath_count;) {
		if (key_ends_before(swath_key(&swath->upper), swath_key(&swath[1].lower))) {
			swath++;
		} else {
			swaths_join(catalog, swath);
		}
	}
	if (catalog->swath_count > most) {
		swaths_join(catalog, swaths_closest(catalog));
	}
}

bool
swaths_add(struct catalog *catalog, const struct erasures *erasures, uint64_t seq, uint32_t most)
{
	uint64_t oldest = bookmarks_oldest(catalog);
	bool any = false;

	for (const struct erasure *range = erasures->ranges;
	     range < erasures->ranges + erasures->count; range++) {
		if (range->seq > oldest && range->seq <= seq) {
			swaths_insert(catalog, swath_of(range), most);
			any = true;
		}
	}
	return any;
}
