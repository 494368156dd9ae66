/* SPDX-License-Identifier: BSD-3-Clause */

/* CUnit without the bookkeeping: TEST(name) { ... } registers itself, in a suite named after its
 * file. */

#ifndef LWCKV_TEST_COMMON_TEST_H
#define LWCKV_TEST_COMMON_TEST_H

#include "spdk/stdinc.h"

#include <CUnit/Basic.h>

void test_register(const char *file, const char *name, void (*fn)(void));

#define TEST(name) \
	static void test_##name(void); \
	__attribute__((constructor)) static void register_##name(void) \
	{ \
		test_register(__FILE__, #name, test_##name); \
	} \
	static void test_##name(void)

/* Ends the program: what follows a failed step of a long run is only noise. */
#define REQUIRE(condition, ...) \
	do { \
		if (!(condition)) { \
			test_abort(__FILE__, __LINE__, #condition, __VA_ARGS__); \
		} \
	} while (0)

void test_abort(const char *file, int line, const char *condition, const char *format, ...)
	__attribute__((format(printf, 4, 5), noreturn));

/* Runs the tests whose names contain one of the arguments, or all. Returns the exit status. */
int test_main(int argc, char **argv);

/* A number from the environment. */
uint64_t test_setting(const char *name, uint64_t fallback);

/* SplitMix64. */
static inline uint64_t
random_next(uint64_t *state)
{
	uint64_t x = *state += 0x9e3779b97f4a7c15ULL;

	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ULL;
	x = (x ^ x >> 27) * 0x94d049bb133111ebULL;
	return x ^ x >> 31;
}

static inline uint32_t
random_below(uint64_t *state, uint64_t limit)
{
	return (uint32_t)(random_next(state) % limit);
}

static inline void
random_fill(uint64_t *state, uint8_t *bytes, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		bytes[i] = (uint8_t)random_next(state);
	}
}

/* The order of keys, written apart from the engine's. */
static inline int
test_compare(const void *a, size_t a_len, const void *b, size_t b_len)
{
	int order = memcmp(a, b, a_len < b_len ? a_len : b_len);

	return order != 0 ? order : (a_len > b_len) - (a_len < b_len);
}

#endif
