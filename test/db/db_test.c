/* SPDX-License-Identifier: BSD-3-Clause */

/* lwckv/db.h, as a program without SPDK uses it. Its Python package has the tests of the data
 * model. */

#include <CUnit/Basic.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <lwckv/db.h>

#define THREADS 16
#define TURNS 300
#define MIB (1L << 20)
#define OK(call) \
	do { \
		int rc_ = (call); \
		if (rc_ != 0) { \
			printf("%d: %s\n", rc_, lwckv_db_last_error()); \
		} \
		CU_ASSERT_EQUAL_FATAL(rc_, 0); \
	} while (0)

static char g_top[] = "/var/tmp/lwckv-db-XXXXXX";

static const char *
path(const char *name)
{
	static char text[256];

	snprintf(text, sizeof(text), "%s/%s", g_top, name);
	return text;
}

static bool
has(struct lwckv_db *db, const char *key, const char *wanted)
{
	void *value;
	size_t size;
	int rc = lwckv_db_get(db, key, strlen(key), &value, &size, NULL);
	bool right = wanted == NULL
			     ? rc == -ENOENT && value == NULL
			     : rc == 0 && size == strlen(wanted) && strcmp(value, wanted) == 0;

	free(value);
	return right;
}

static int
put(struct lwckv_db *db, const char *key, const char *value)
{
	return lwckv_db_put(db, key, strlen(key), value, strlen(value), NULL);
}

static int
status_of(pid_t child)
{
	int status = -1;

	waitpid(child, &status, 0);
	return status;
}

/* These children come before this process's first open. */
static void
test_processes_have_their_own_stores_and_survive_a_kill(void)
{
	const char *names[] = {"one", "two", "three"};
	struct lwckv_db *db;
	pid_t children[3];

	for (int i = 0; i < 3; i++) {
		if ((children[i] = fork()) == 0) {
			if (lwckv_db_open(path(names[i]), NULL, &db) == 0 &&
			    put(db, "k", names[i]) == 0) {
				raise(SIGKILL);
			}
			_exit(1);
		}
	}
	for (int i = 0; i < 3; i++) {
		CU_ASSERT_EQUAL(status_of(children[i]), SIGKILL);
	}
}

static double
cpu_seconds(void)
{
	struct timespec used;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
	return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

static void
test_it_is_a_good_guest(void)
{
	struct sigaction before[NSIG] = {}, after;
	int output = open(path("output"), O_WRONLY | O_CREAT, 0600), kept[] = {dup(1), dup(2)};
	cpu_set_t cores, cores_after;
	struct lwckv_db *db, *again;
	struct stat printed;

	for (int i = 1; i < NSIG; i++) {
		sigaction(i, NULL, &before[i]);
	}
	sched_getaffinity(0, sizeof(cores), &cores);
	fflush(NULL);
	dup2(output, 1);
	dup2(output, 2);

	int rc = lwckv_db_open(path("two"), NULL, &db),
	    second = lwckv_db_open(path("two"), NULL, &again);

	fflush(NULL);
	dup2(kept[0], 1);
	dup2(kept[1], 2);
	OK(rc);
	CU_ASSERT(second == -EBUSY && again == NULL && has(db, "k", "two"));
	CU_ASSERT(fstat(output, &printed) == 0 && printed.st_size == 0);
	for (int i = 1; i < NSIG; i++) {
		CU_ASSERT(sigaction(i, NULL, &after) != 0 ||
			  after.sa_handler == before[i].sa_handler);
	}
#ifndef __SANITIZE_ADDRESS__
	CU_ASSERT(before[SIGBUS].sa_handler == SIG_DFL);
#endif
	CU_ASSERT(sched_getaffinity(0, sizeof(cores), &cores_after) == 0 &&
		  CPU_EQUAL(&cores, &cores_after));

	pid_t child = fork();

	if (child == 0) {
		bool refused = put(db, "k", "child") == -ECHILD &&
			       strstr(lwckv_db_last_error(), "fork") != NULL &&
			       lwckv_db_open(path("new"), NULL, &again) == -ECHILD &&
			       lwckv_db_close(db) == -ECHILD;

		usleep(1000000);
		_exit(!refused);
	}
	usleep(300000);

	double used = cpu_seconds();

	usleep(500000);
	CU_ASSERT(cpu_seconds() - used < 0.1);
	OK(lwckv_db_close(db));
	OK(lwckv_db_open(path("two"), NULL, &db));
	CU_ASSERT(status_of(child) == 0 && has(db, "k", "two"));
	OK(lwckv_db_close(db));
}

static void *
work(void *db)
{
	char key[32], value[32];
	bool right = true;

	snprintf(key, sizeof(key), "thread %lu", pthread_self());
	for (int turn = 0; turn < TURNS && right; turn++) {
		snprintf(value, sizeof(value), "%d", turn);
		right = put(db, key, value) == 0 && lwckv_db_add(db, "sum", 3, 1, NULL, NULL) == 0;
		for (int i = 0; i < 5; i++) {
			right &= has(db, key, value);
		}
	}
	return right ? db : NULL;
}

static void
test_threads_read_their_writes(void)
{
	pthread_t threads[THREADS];
	struct lwckv_db *db;
	int64_t sum;
	void *result;

	OK(lwckv_db_open(path("threads"), NULL, &db));
	for (int i = 0; i < THREADS; i++) {
		pthread_create(&threads[i], NULL, work, db);
	}
	for (int i = 0; i < THREADS; i++) {
		CU_ASSERT(pthread_join(threads[i], &result) == 0 && result == db);
	}
	OK(lwckv_db_add(db, "sum", 3, 0, &sum, NULL));
	CU_ASSERT_EQUAL(sum, (int64_t)THREADS * TURNS);
	OK(lwckv_db_close(db));
}

static void
test_an_iterator_keeps_its_moment(void)
{
	struct lwckv_db_iterator *iterator;
	struct lwckv_write_opts opts;
	struct lwckv_item item;
	struct lwckv_db *db;
	char key[16];

	OK(lwckv_db_open(path("iterator"), NULL, &db));
	lwckv_write_opts_init(&opts, sizeof(opts));
	opts.nosync = true;
	opts.lifetime = lwckv_ttl(1000000);
	for (int i = 0; i < 5000; i++) {
		OK(lwckv_db_put(db, key, (size_t)sprintf(key, "%05d", i), "v", 1, &opts));
	}
	OK(lwckv_db_iterator_create(db, NULL, &iterator));
	OK(lwckv_db_delete_range(db, "0", 1, "1", 1, NULL));
	for (int i = 0; i < 7000; i++) {
		if (i == 5000) {
			CU_ASSERT_EQUAL(lwckv_db_iterator_next(iterator, &item), -ENOENT);
			OK(lwckv_db_iterator_seek(iterator, "03", 2));
		}
		OK(lwckv_db_iterator_next(iterator, &item));
		sprintf(key, "%05d", i < 5000 ? i : i - 2000);
		CU_ASSERT_FATAL(item.key_len == 5 && memcmp(item.key, key, 5) == 0 &&
				item.expires_at_ms > 0);
	}
	lwckv_db_iterator_free(iterator);
	CU_ASSERT(has(db, "00001", NULL));
	OK(lwckv_db_close(db));
}

static struct stat
device_of(const char *name)
{
	struct stat st = {};

	stat(path(name), &st);
	return st;
}

static void
test_the_file_follows_the_data(void)
{
	char *value = calloc(4, MIB), key[16];
	struct lwckv_db *db;
	void *found;
	size_t size;

	OK(lwckv_db_open(path("sizes"), NULL, &db));

	struct stat first = device_of("sizes/device");

	CU_ASSERT(first.st_blocks * 512 < 20 * MIB);
	for (int i = 0; i < 230; i++) {
		OK(lwckv_db_put(db, key, (size_t)sprintf(key, "k%d", i), memset(value, i, 4 * MIB),
				4 * MIB, NULL));
	}
	CU_ASSERT(device_of("sizes/device").st_size == 2 * first.st_size);
	OK(lwckv_db_get(db, "k229", 4, &found, &size, NULL));
	CU_ASSERT(size == 4 * MIB && memcmp(found, value, size) == 0);
	OK(lwckv_db_delete_range(db, "k", 1, "l", 1, NULL));
	for (int i = 0; i < 600 && device_of("sizes/device").st_blocks * 512 > 50 * MIB; i++) {
		usleep(100000);
	}
	CU_ASSERT(device_of("sizes/device").st_blocks * 512 <= 50 * MIB);
	OK(lwckv_db_close(db));
	free(found);
	free(value);
}

static void
write_file(const char *name, const char *text)
{
	FILE *file = fopen(path(name), "w");

	CU_ASSERT_FATAL(file != NULL && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void
test_it_opens_a_bdev_of_a_configuration(void)
{
	struct lwckv_db_opts opts;
	struct lwckv_db *db;
	char conf[256];

	write_file("conf.json", "{\"subsystems\": [{\"subsystem\": \"bdev\", \"config\": "
				"[{\"method\": \"bdev_malloc_create\", "
				"\"params\": {\"name\": \"ram\", \"block_size\": 4096, "
				"\"num_blocks\": 65536}}]}]}");
	lwckv_db_opts_init(&opts, sizeof(opts));
	snprintf(conf, sizeof(conf), "%s", path("conf.json"));
	opts.spdk_json_conf = conf;
	CU_ASSERT_EQUAL(lwckv_db_open("other", &opts, &db), -ENODEV);
	OK(lwckv_db_open("ram", &opts, &db));
	OK(put(db, "k", "v"));
	OK(lwckv_db_close(db));
	OK(lwckv_db_open("ram", &opts, &db));
	CU_ASSERT(has(db, "k", "v"));
	OK(lwckv_db_close(db));
}

static void
test_what_is_no_store_is_left_alone(void)
{
	struct lwckv_db_opts opts;
	struct lwckv_db *db;

	lwckv_db_opts_init(&opts, sizeof(opts));
	opts.read_only = true;
	CU_ASSERT(lwckv_db_open(path("absent"), &opts, &db) == -ENODEV &&
		  access(path("absent"), F_OK) != 0);
	OK(lwckv_db_open(path("one"), &opts, &db));
	CU_ASSERT(has(db, "k", "one") && put(db, "k", "") == -EROFS);
	OK(lwckv_db_close(db));
	mkdir(path("foreign"), 0700);
	write_file("foreign/device", "somebody's notes");
	CU_ASSERT(lwckv_db_open(path("foreign"), NULL, &db) != 0 &&
		  device_of("foreign/device").st_size == 16);
	CU_ASSERT_EQUAL(lwckv_db_open(path("foreign/device"), NULL, &db), -ENOTDIR);
	CU_ASSERT_EQUAL(put(db, "k", "v"), -EINVAL);
}

static int
remove_file(const char *name, const struct stat *st, int type, struct FTW *walk)
{
	return remove(name);
}

int
main(void)
{
	if (mkdtemp(g_top) == NULL || CU_initialize_registry() != CUE_SUCCESS) {
		return 1;
	}

	CU_pSuite suite = CU_add_suite("db", NULL, NULL);

	CU_ADD_TEST(suite, test_processes_have_their_own_stores_and_survive_a_kill);
	CU_ADD_TEST(suite, test_it_is_a_good_guest);
	CU_ADD_TEST(suite, test_threads_read_their_writes);
	CU_ADD_TEST(suite, test_an_iterator_keeps_its_moment);
	CU_ADD_TEST(suite, test_the_file_follows_the_data);
	CU_ADD_TEST(suite, test_it_opens_a_bdev_of_a_configuration);
	CU_ADD_TEST(suite, test_what_is_no_store_is_left_alone);
	CU_basic_set_mode(CU_BRM_VERBOSE);
	CU_basic_run_tests();
	nftw(g_top, remove_file, 8, FTW_DEPTH | FTW_PHYS);

	bool failed = CU_get_number_of_failures() > 0;

	CU_cleanup_registry();
	return failed;
}
