/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/rig.h"

#include "spdk/env.h"
#include "spdk/init.h"
#include "spdk/log.h"
#include "spdk/rpc.h"
#include "spdk/thread.h"

#define RIG_WAIT_SECONDS 300

static struct spdk_thread *g_thread;

void
rig_poll(void)
{
	spdk_thread_poll(g_thread, 0, 0);
}

/* SPDK lets go of a bdev through messages. */
static void
rig_settle(void)
{
	for (int i = 0; i < 10; i++) {
		rig_poll();
	}
}

void
rig_done(void *arg, int rc, const struct lwckv_result *result)
{
	struct outcome *outcome = arg;

	REQUIRE(!outcome->done, "a callback ran twice");
	*outcome = (struct outcome){.done = true, .rc = rc, .result = *result};
}

int
rig_wait(int rc, struct outcome *outcome)
{
	time_t deadline = time(NULL) + RIG_WAIT_SECONDS;

	while (rc == 0 && !outcome->done) {
		REQUIRE(time(NULL) < deadline, "an operation hangs");
		rig_poll();
	}
	return rc != 0 ? rc : outcome->rc;
}

static void
rig_spdk_done(int rc, void *outcome)
{
	*(struct outcome *)outcome = (struct outcome){.done = true, .rc = rc};
}

static void
rig_closed(void *outcome, int rc)
{
	rig_spdk_done(rc, outcome);
}

static void
rig_stopped(void *outcome)
{
	rig_spdk_done(0, outcome);
}

static void
rig_configure(char *json)
{
	struct outcome outcome = {};

	spdk_subsystem_load_config(json, (ssize_t)strlen(json), rig_spdk_done, &outcome, true);
	REQUIRE(rig_wait(0, &outcome) == 0, "%s failed", json);
}

static void __attribute__((format(printf, 2, 3)))
rig_rpc(const char *method, const char *format, ...)
{
	char params[2 * PATH_MAX], json[3 * PATH_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(params, sizeof(params), format, args);
	va_end(args);
	snprintf(json, sizeof(json),
		 "{\"subsystems\": [{\"subsystem\": \"bdev\", \"config\": "
		 "[{\"method\": \"%s\", \"params\": {%s}}]}]}",
		 method, params);
	rig_configure(json);
}

void
rig_add_bdevs(struct rig *rig)
{
	for (int i = 0; i < 2 && rig->drives[i] != NULL; i++) {
		zns_plug(rig->drives[i]);
	}
	if (rig->device_path[0] == '\0') {
		return;
	}
	rig_rpc("bdev_aio_create", "\"name\": \"aio\", \"filename\": \"%s\", \"block_size\": %u",
		rig->device_path, rig->block_bytes);
	if (rig->zone_capacity_bytes != 0) {
		rig_rpc("bdev_zone_block_create",
			"\"name\": \"zoned\", \"base_bdev\": \"aio\", "
			"\"zone_capacity\": %" PRIu64 ", \"optimal_open_zones\": 1",
			rig->zone_capacity_bytes / rig->block_bytes);
	} else if (rig->faulty) {
		rig_rpc("bdev_error_create", "\"base_name\": \"aio\"");
	}
}

void
rig_delete_bdevs(struct rig *rig)
{
	for (int i = 0; i < 2 && rig->drives[i] != NULL; i++) {
		struct outcome outcome = {};

		zns_unplug(rig->drives[i], rig_closed, &outcome);
		REQUIRE(rig_wait(0, &outcome) == 0, "a drive cannot be unplugged");
		rig_settle();
	}
	if (rig->device_path[0] == '\0') {
		return;
	}
	if (rig->zone_capacity_bytes != 0) {
		rig_rpc("bdev_zone_block_delete", "\"name\": \"zoned\"");
	} else if (rig->faulty) {
		rig_rpc("bdev_error_delete", "\"name\": \"EE_aio\"");
	}
	rig_rpc("bdev_aio_delete", "\"name\": \"aio\"");
}

void
rig_resize(struct rig *rig, uint64_t bytes)
{
	REQUIRE(truncate(rig->device_path, (off_t)bytes) == 0, "the file cannot grow");
	rig_rpc("bdev_aio_rescan", "\"name\": \"%s\"", "aio");
}

static uint64_t
rig_clock(void *rig)
{
	return ((struct rig *)rig)->time_ms;
}

void
rig_inject(struct rig *rig, const char *io_type, uint32_t count)
{
	rig_rpc("bdev_error_inject_error",
		"\"name\": \"EE_aio\", \"io_type\": \"%s\", "
		"\"error_type\": \"failure\", \"num\": %u",
		io_type, count);
}

/* The file has no name, so a test that aborts leaves nothing behind. */
static void
rig_make_file(char *path, const char *folder, uint64_t bytes)
{
	int fd = open(folder, O_TMPFILE | O_RDWR, 0600);

	REQUIRE(fd >= 0 && (bytes == 0 || posix_fallocate(fd, 0, (off_t)bytes) == 0),
		"no room in %s", folder);
	snprintf(path, PATH_MAX, "/proc/self/fd/%d", fd);
}

static void
rig_close_file(const char *path)
{
	if (path[0] != '\0') {
		close((int)strtol(strrchr(path, '/') + 1, NULL, 10));
	}
}

void
rig_init(struct rig *rig)
{
	rig->device_bytes = rig->device_bytes != 0 ? rig->device_bytes : 256 * MIB;
	rig->block_bytes = rig->block_bytes != 0 ? rig->block_bytes : 4096;
	rig_make_file(rig->pm_path, rig->pm_on_disk ? "/var/tmp" : "/dev/shm", 0);
	lwckv_store_opts_init(&rig->opts, sizeof(rig->opts));
	rig->opts.name = "test";
	rig->opts.pm_path = rig->given ? getenv("LWCKV_DRIVE_PM") : rig->pm_path;
	rig->opts.force = rig->given;
	rig->opts.clock_fn = rig->time_ms != 0 ? rig_clock : NULL;
	rig->opts.clock_arg = rig;
	if (rig->given) {
		char *config = getenv("LWCKV_DRIVE_CONFIG");

		REQUIRE(config != NULL, "no drive is given");
		rig_configure(config);
		rig->opts.bdev_name = getenv("LWCKV_DRIVE_BDEV");
	} else if (rig->zns.zones > 0) {
		rig->drives[0] = zns_create(rig->opts.bdev_name = "zns", &rig->zns);
	} else if (!rig->alone) {
		rig_make_file(rig->device_path, "/var/tmp", rig->device_bytes);
		rig->opts.bdev_name = rig->zone_capacity_bytes != 0 ? "zoned"
				      : rig->faulty		    ? "EE_aio"
								    : "aio";
	}
	if (rig->capacity_zns.zones > 0) {
		rig->drives[1] =
			zns_create(rig->opts.capacity_bdev_name = "smr", &rig->capacity_zns);
	}
	rig->opts.pm_size_bytes = rig->pm_bytes != 0 ? rig->pm_bytes : 16 * MIB;
	rig->opts.emulate_pm = !rig->given && !rig->no_pm;
	if (rig->no_pm) {
		rig->opts.buffer_bytes = rig->opts.pm_size_bytes;
		rig->opts.pm_size_bytes = 0;
		rig->opts.pm_path = NULL;
	}
	rig->opts.zone_size_bytes = rig->zone_bytes;
	rig_add_bdevs(rig);
}

void
rig_fini(struct rig *rig)
{
	if (rig->store != NULL) {
		REQUIRE(rig_close(rig, false) == 0, "%s", lwckv_last_error());
	}
	rig_delete_bdevs(rig);
	for (int i = 0; i < 2 && rig->drives[i] != NULL; i++) {
		zns_free(rig->drives[i]);
	}
	rig_close_file(rig->device_path);
	rig_close_file(rig->pm_path);
}

static void
rig_opened(void *outcome, struct lwckv_store *store, int rc)
{
	*(struct outcome *)outcome = (struct outcome){.done = true, .rc = rc, .store = store};
}

static int
rig_start(struct rig *rig, int (*call)(const struct lwckv_store_opts *, lwckv_open_fn, void *))
{
	struct outcome outcome = {};
	int rc = rig_wait(call(&rig->opts, rig_opened, &outcome), &outcome);

	if (rc == 0) {
		rig->store = outcome.store;
		rig->channel = lwckv_get_channel(rig->store);
	}
	return rc;
}

static void
rig_planned(void *result, const struct lwckv_plan *plan, int rc)
{
	REQUIRE(rc == 0, "%s", lwckv_last_error());
	*(struct lwckv_plan *)result = *plan;
}

struct lwckv_plan
rig_plan(struct rig *rig)
{
	struct lwckv_plan plan = {};

	REQUIRE(lwckv_plan_store(&rig->opts, rig_planned, &plan) == 0, "%s", lwckv_last_error());
	while (plan.zones == 0) {
		rig_poll();
	}
	return plan;
}

int
rig_create(struct rig *rig)
{
	return rig_start(rig, lwckv_create_store);
}

int
rig_open(struct rig *rig)
{
	return rig_start(rig, lwckv_open_store);
}

int
rig_close(struct rig *rig, bool flush)
{
	struct lwckv_close_opts opts;
	struct outcome outcome = {};

	lwckv_close_opts_init(&opts, sizeof(opts));
	opts.flush = flush;

	int rc = rig_wait(lwckv_close_store(rig->store, &opts, rig_closed, &outcome), &outcome);

	lwckv_put_channel(rig->channel);
	rig->store = NULL;
	return rc;
}

struct lwckv_stats
rig_stats(struct rig *rig)
{
	struct lwckv_stats stats;

	REQUIRE(lwckv_get_stats(rig->store, &stats, sizeof(stats)) == 0, "%s", lwckv_last_error());
	return stats;
}

struct lwckv_store_info
rig_info(struct rig *rig)
{
	struct lwckv_store_info info;

	lwckv_get_info(rig->store, &info, sizeof(info));
	return info;
}

int
rig_put(struct rig *rig, const char *key, const void *value, size_t size)
{
	struct iovec iov = {(void *)value, size};
	struct outcome outcome = {};

	return rig_wait(
		lwckv_put(rig->channel, key, strlen(key), &iov, 1, NULL, rig_done, &outcome),
		&outcome);
}

int
rig_get(struct rig *rig, const char *key, void *value, size_t size, struct lwckv_result *result)
{
	struct iovec iov = {value, size};
	struct outcome outcome = {};
	int rc = rig_wait(
		lwckv_get(rig->channel, key, strlen(key), &iov, 1, NULL, rig_done, &outcome),
		&outcome);

	if (result != NULL) {
		*result = outcome.result;
	}
	return rc;
}

int
rig_delete(struct rig *rig, const char *key)
{
	struct outcome outcome = {};

	return rig_wait(lwckv_delete(rig->channel, key, strlen(key), NULL, rig_done, &outcome),
			&outcome);
}

int
rig_flush(struct rig *rig)
{
	struct outcome outcome = {};

	return rig_wait(lwckv_flush(rig->channel, rig_done, &outcome), &outcome);
}

void
rig_begin(struct rig *rig)
{
	rig_init(rig);
	REQUIRE(rig_create(rig) == 0, "%s", lwckv_last_error());
}

int
rig_compact(struct rig *rig)
{
	struct outcome outcome = {};

	return rig_wait(lwckv_compact(rig->channel, NULL, rig_done, &outcome), &outcome);
}

struct lwckv_options
rig_options(struct rig *rig)
{
	struct lwckv_options options;

	lwckv_get_options(rig->store, &options, sizeof(options));
	return options;
}

void
rig_set_values(struct rig *rig, enum lwckv_value_path path, uint32_t large_value_bytes)
{
	struct lwckv_options options = rig_options(rig);

	options.value_path = path;
	options.large_value_bytes = large_value_bytes;
	REQUIRE(lwckv_set_options(rig->store, &options) == 0, "%s", lwckv_last_error());
}

int
main(int argc, char **argv)
{
	struct spdk_env_opts env = {.opts_size = sizeof(env)};
	struct outcome outcome = {};

	spdk_env_opts_init(&env);
	env.name = "store_test";
	env.no_huge = env.no_pci = getenv("LWCKV_DRIVE_CONFIG") == NULL;
	env.mem_size = 512;
	spdk_log_set_print_level(SPDK_LOG_ERROR);
	REQUIRE(spdk_env_init(&env) == 0 && spdk_thread_lib_init(NULL, 0) == 0,
		"SPDK does not start");
	spdk_unaffinitize_thread();
	g_thread = spdk_thread_create("test", NULL);
	spdk_set_thread(g_thread);
	spdk_subsystem_init(rig_spdk_done, &outcome);
	REQUIRE(rig_wait(0, &outcome) == 0, "SPDK's subsystems do not start");
	spdk_rpc_set_state(SPDK_RPC_RUNTIME);

	int status = test_main(argc, argv);

	outcome.done = false;
	spdk_subsystem_fini(rig_stopped, &outcome);
	rig_wait(0, &outcome);
	spdk_thread_exit(g_thread);
	while (!spdk_thread_is_exited(g_thread)) {
		rig_poll();
	}
	spdk_thread_destroy(g_thread);
	spdk_thread_lib_fini();
	spdk_env_fini();
	return status;
}
