/* SPDX-License-Identifier: BSD-3-Clause */

#include "common/model.h"

#define NOISE_PAGES 1021U
#define NOISE_PAGE_BYTES 4096U

static uint8_t g_noise[NOISE_PAGES * NOISE_PAGE_BYTES + MODEL_VALUE_BYTES_MAX]
	__attribute__((aligned(NOISE_PAGE_BYTES)));

/* In every other 64 KiB, words come four times over, so that compression finds something. */
static void
model_make_noise(void)
{
	static uint64_t random;

	for (size_t at = random == 0 ? 0 : sizeof(g_noise), word = 0; at < sizeof(g_noise);
	     at += sizeof(word)) {
		word = at >> 16 & 1 && at % 32 != 0 ? word : random_next(&random);
		memcpy(g_noise + at, &word, sizeof(word));
	}
}

static uint32_t
model_make_key(uint64_t *random, enum key_style style, uint32_t index, uint8_t *key)
{
	static const uint8_t few[] = {0x00, 0x00, 0x01, 0x7f, 0x80, 0xff, 0xff};
	uint32_t len = 1 + random_below(random, 24);

	switch (style) {
	case KEYS_RANDOM:
		random_fill(random, key, len);
		return len;
	case KEYS_SEQUENTIAL:
		return (uint32_t)sprintf((char *)key, "sequence/%012u", index);
	case KEYS_BINARY:
		for (uint32_t i = 0; i < len; i++) {
			key[i] = few[random_below(random, sizeof(few))];
		}
		return len;
	case KEYS_LONG_PREFIX:
		len = 60 + 70 * random_below(random, 3);
		memset(key, 'p', len);
		return len +
		       (uint32_t)sprintf((char *)key + len, "/%u", random_below(random, 1U << 30));
	default:
		len = LWCKV_KEY_BYTES_MAX - random_below(random, 3);
		memset(key, 'h', len);
		key[0] = (uint8_t)random_below(random, 40);
		random_fill(random, key + len - 2, 2);
		return len;
	}
}

static int
model_order(const void *left, const void *right)
{
	const struct model_key *a = left, *b = right;

	return test_compare(a->bytes, a->len, b->bytes, b->len);
}

void
model_init(struct model *model, uint64_t seed, unsigned styles, uint32_t keys)
{
	uint8_t key[LWCKV_KEY_BYTES_MAX];

	model_make_noise();
	*model = (struct model){.keys = calloc(keys, sizeof(struct model_key)),
				.write_capacity = 1024};
	model->writes = calloc(model->write_capacity, sizeof(struct model_write));
	REQUIRE(model->keys != NULL && model->writes != NULL, "out of memory");
	model->writes[model->write_count++].size = MODEL_DELETED;
	for (uint32_t i = 0; i < keys; i++) {
		unsigned style;

		do {
			style = 1U << random_below(&seed, 5);
		} while (!(style & styles));
		model->keys[i].len = model_make_key(&seed, style, i, key);
		model->keys[i].bytes = malloc(model->keys[i].len);
		REQUIRE(model->keys[i].bytes != NULL, "out of memory");
		memcpy(model->keys[i].bytes, key, model->keys[i].len);
	}
	qsort(model->keys, keys, sizeof(struct model_key), model_order);
	for (uint32_t i = 0; i < keys; i++) {
		if (model->key_count > 0 &&
		    model_order(&model->keys[model->key_count - 1], &model->keys[i]) == 0) {
			free(model->keys[i].bytes);
		} else {
			model->keys[model->key_count++] = model->keys[i];
		}
	}
}

void
model_free(struct model *model)
{
	for (uint32_t i = 0; i < model->key_count; i++) {
		free(model->keys[i].bytes);
	}
	free(model->keys);
	free(model->writes);
}

static void
model_set_newest(struct model *model, struct model_key *key, uint32_t write)
{
	uint32_t before = model->writes[key->newest].size, after = model->writes[write].size;
	uint64_t fixed = key->len + LWCKV_RECORD_CHARGE_BYTES;

	model->live_charge -= before != MODEL_DELETED ? fixed + before : 0;
	model->live_charge += after != MODEL_DELETED ? fixed + after : 0;
	key->newest = write;
}

struct model_write *
model_write(struct model *model, uint32_t key, uint32_t size, bool ends_batch)
{
	if (model->write_count == model->write_capacity) {
		model->write_capacity *= 2;

		struct model_write *writes =
			realloc(model->writes, model->write_capacity * sizeof(*writes));

		REQUIRE(writes != NULL, "out of memory");
		model->writes = writes;
	}
	model->last_version++;
	model->writes[model->write_count] =
		(struct model_write){model->last_version,     key,	  size,
				     model->keys[key].newest, ends_batch, model->last_version};
	model_set_newest(model, &model->keys[key], model->write_count);
	return &model->writes[model->write_count++];
}

void
model_delete_range(struct model *model, uint32_t first, uint32_t end, bool ends_batch)
{
	for (uint32_t key = first + 1; key < end; key++) {
		if (model->writes[model->keys[key].newest].size != MODEL_DELETED) {
			model_write(model, key, MODEL_DELETED, false);
			model->last_version--;
		}
	}
	model_write(model, first, MODEL_DELETED, ends_batch);
}

void
model_pop(struct model *model)
{
	const struct model_write *write = &model->writes[--model->write_count];

	model_set_newest(model, &model->keys[write->key], write->older);
}

void
model_roll_back(struct model *model, uint64_t version)
{
	while (model->writes[model->write_count - 1].version > version) {
		model_pop(model);
	}
	model->last_version = version;
}

void
model_roll_forward(struct model *model, uint32_t write_count)
{
	for (; model->write_count < write_count; model->write_count++) {
		model_set_newest(model, &model->keys[model->writes[model->write_count].key],
				 model->write_count);
	}
}

const struct model_write *
model_at(const struct model *model, uint32_t key, uint64_t version)
{
	const struct model_write *write = &model->writes[model->keys[key].newest];

	while (write->version > version) {
		write = &model->writes[write->older];
	}
	return write;
}

const uint8_t *
model_value(const struct model_write *write)
{
	static char text[24];
	/* Half start at a page, and so can go to the device as they are. */
	uint64_t number = write->content * 7919;

	if (write->content == 0) {
		sprintf(text, "%" PRId64, write->number);
		return (const uint8_t *)text;
	}
	return g_noise + number % NOISE_PAGES * NOISE_PAGE_BYTES +
	       (number % 2 ? number / 2 % NOISE_PAGE_BYTES : 0);
}

uint32_t
model_find(const struct model *model, const void *key, size_t len)
{
	uint32_t low = 0, high = model->key_count;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (test_compare(model->keys[middle].bytes, model->keys[middle].len, key, len) <
		    0) {
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	return low;
}

void
model_check_get(const struct model *model, const struct model_get *get, uint64_t from, uint64_t to,
		int rc, const struct lwckv_result *result)
{
	uint32_t key = get->key;
	const struct model_write *write = model_at(model, key, to);

	REQUIRE(rc == 0 || rc == -ENOENT, "get: %s", lwckv_last_error());
	while (rc == 0 ? write->version != result->version
		       : model_is_live(write, result->time_ms)) {
		REQUIRE(write->version > from,
			"key %u: got version %" PRIu64 ", and it has had %" PRIu64, key,
			result->version, write->version);
		write = &model->writes[write->older];
	}

	uint32_t left = write->size > get->offset ? write->size - get->offset : 0;

	REQUIRE(rc != 0 || (model_is_live(write, result->time_ms) &&
			    result->expires_at_ms == write->expires_ms &&
			    result->size == write->size &&
			    memcmp(get->value, model_value(write) + get->offset,
				   left < get->bytes ? left : get->bytes) == 0),
		"key %u has a wrong value", key);
}

void
model_check_page(const struct model *model, const struct model_scan *scan,
		 const struct lwckv_item *items, const struct lwckv_result *result, bool damaged)
{
	const struct lwckv_item *item = items;

	for (uint32_t step = 0; scan->first + step < scan->end; step++) {
		uint32_t key = scan->reverse ? scan->end - 1 - step : scan->first + step;
		const struct model_write *write = model_at(model, key, result->version);

		if (!model_is_live(write, result->time_ms)) {
			continue;
		}
		if (item == items + result->count) {
			REQUIRE(result->more, "the scan ends before key %u", key);
			return;
		}
		REQUIRE(test_compare(item->key, item->key_len, model->keys[key].bytes,
				     model->keys[key].len) == 0 &&
				item->version == write->version,
			"the scan has key %u at version %" PRIu64 " for key %u at %" PRIu64,
			model_find(model, item->key, item->key_len), item->version, key,
			write->version);
		REQUIRE(item->value_len == write->size &&
				item->expires_at_ms == write->expires_ms &&
				(item->value == NULL ||
				 memcmp(item->value, model_value(write), write->size) == 0),
			"the scan has a wrong value for key %u", key);
		item++;
	}
	REQUIRE(item == items + result->count && (!result->more || damaged),
		"the scan goes on past its end");
}
