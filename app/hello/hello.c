/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A whole application: it makes a store on a bdev in RAM, puts a value, gets it back and closes.
 *
 *	cc -o hello hello.c $(pkg-config --cflags --libs lwckv) && ./hello
 */

#include <lwckv/lwckv.h>

#include <spdk/stdinc.h>
#include <spdk/event.h>

static char g_config[] =
	"{\"subsystems\": [{\"subsystem\": \"bdev\", \"config\": [{"
	"\"method\": \"bdev_malloc_create\","
	"\"params\": {\"name\": \"disk\", \"block_size\": 4096, \"num_blocks\": 65536}}]}]}";
static const char g_key[] = "greeting";
static char g_greeting[] = "Hello, lwckv";

struct hello {
	struct lwckv_store *store;
	struct lwckv_channel *channel;
	/* Like the keys and the values, it must outlive the call that it is passed to. */
	struct iovec value;
	char buffer[64];
	bool failed;
};

static void
hello_check(struct hello *hello, int rc)
{
	if (rc != 0) {
		fprintf(stderr, "hello: %s\n", lwckv_last_error());
		hello->failed = true;
	}
}

static void
hello_closed(void *arg, int rc)
{
	struct hello *hello = arg;

	hello_check(hello, rc);
	spdk_app_stop(hello->failed);
}

/* A call that returns an error never calls back, so each step then calls the next itself. */
static void
hello_got(void *arg, int rc, const struct lwckv_result *result)
{
	struct hello *hello = arg;

	hello_check(hello, rc);
	if (rc == 0) {
		printf("%s: %.*s\n", g_key, (int)result->size, hello->buffer);
	}
	if (hello->channel != NULL) {
		lwckv_put_channel(hello->channel);
	}
	rc = lwckv_close_store(hello->store, NULL, hello_closed, hello);
	if (rc != 0) {
		hello_closed(hello, rc);
	}
}

static void
hello_stored(void *arg, int rc, const struct lwckv_result *result)
{
	struct hello *hello = arg;

	if (rc == 0) {
		hello->value = (struct iovec){hello->buffer, sizeof(hello->buffer)};
		rc = lwckv_get(hello->channel, g_key, strlen(g_key), &hello->value, 1, NULL,
			       hello_got, hello);
	}
	if (rc != 0) {
		hello_got(hello, rc, NULL);
	}
}

static void
hello_created(void *arg, struct lwckv_store *store, int rc)
{
	struct hello *hello = arg;

	if (rc != 0) {
		hello_closed(hello, rc);
		return;
	}
	hello->store = store;
	hello->channel = lwckv_get_channel(store);
	hello->value = (struct iovec){g_greeting, strlen(g_greeting)};
	rc = hello->channel == NULL ? -ENOMEM
				    : lwckv_put(hello->channel, g_key, strlen(g_key), &hello->value,
						1, NULL, hello_stored, hello);
	if (rc != 0) {
		hello_stored(hello, rc, NULL);
	}
}

static void
hello_start(void *arg)
{
	struct hello *hello = arg;
	struct lwckv_store_opts opts;

	lwckv_store_opts_init(&opts, sizeof(opts));
	opts.name = "hello";
	opts.bdev_name = "disk";

	int rc = lwckv_create_store(&opts, hello_created, hello);

	if (rc != 0) {
		hello_created(hello, NULL, rc);
	}
}

/* SPDK must not end under an open store. This run is short, so a signal lets it finish. */
static void
hello_signalled(void)
{
}

int
main(void)
{
	struct hello hello = {0};
	struct spdk_app_opts opts;

	spdk_app_opts_init(&opts, sizeof(opts));
	opts.name = "hello";
	opts.json_data = g_config;
	opts.json_data_size = strlen(g_config);
	opts.shutdown_cb = hello_signalled;
	opts.print_level = SPDK_LOG_WARN;
	/* These let any user run it, beside any other SPDK application. */
	opts.no_huge = opts.no_pci = opts.disable_cpumask_locks = true;
	opts.mem_size = 768;
	opts.rpc_addr = NULL;
	opts.num_entries = 0;

	int rc = spdk_app_start(&opts, hello_start, &hello);

	spdk_app_fini();
	return rc == 0 ? 0 : 1;
}
