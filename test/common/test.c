/* SPDX-License-Identifier: BSD-3-Clause */

#include "common/test.h"

#define TESTS_MAX 256

static struct {
	const char *file;
	const char *name;
	void (*fn)(void);
} g_tests[TESTS_MAX];
static int g_test_count;

void
test_register(const char *file, const char *name, void (*fn)(void))
{
	REQUIRE(g_test_count < TESTS_MAX, "too many tests");
	g_tests[g_test_count].file = file;
	g_tests[g_test_count].name = name;
	g_tests[g_test_count++].fn = fn;
}

void
test_abort(const char *file, int line, const char *condition, const char *format, ...)
{
	va_list args;

	fflush(stdout);
	fprintf(stderr, "\n%s:%d: FAILED %s: ", file, line, condition);
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
	abort();
}

uint64_t
test_setting(const char *name, uint64_t fallback)
{
	const char *text = getenv(name);

	return text != NULL ? strtoull(text, NULL, 0) : fallback;
}

int
test_main(int argc, char **argv)
{
	CU_pSuite suite = NULL;

	setvbuf(stdout, NULL, _IONBF, 0);
	REQUIRE(CU_initialize_registry() == CUE_SUCCESS, "no CUnit");
	for (int i = 0; i < g_test_count; i++) {
		bool wanted = argc == 1;

		for (int arg = 1; arg < argc; arg++) {
			wanted |= strstr(g_tests[i].name, argv[arg]) != NULL;
		}
		if (wanted && (suite == NULL || strcmp(suite->pName, g_tests[i].file) != 0)) {
			suite = CU_add_suite(g_tests[i].file, NULL, NULL);
		}
		if (wanted) {
			CU_add_test(suite, g_tests[i].name, g_tests[i].fn);
		}
	}
	CU_basic_set_mode(CU_BRM_VERBOSE);
	CU_basic_run_tests();

	bool passed = CU_get_number_of_failures() == 0 && CU_get_number_of_tests_run() > 0;

	CU_cleanup_registry();
	return passed ? 0 : 1;
}
