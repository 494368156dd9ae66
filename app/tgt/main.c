/* SPDX-License-Identifier: BSD-3-Clause */

/* lwckv_tgt: an SPDK application that serves stores. The RPC methods register themselves. */

#include "spdk/stdinc.h"
#include "spdk/event.h"
#include "spdk/thread.h"
#include "spdk/util.h"
#include "spdk/version.h"

#include "lwckv/lwckv.h"

static void
tgt_started(void *arg)
{
}

/* Stores bring their own buffers, so the pools that SPDK's threads cache from need not be large. */
static void
tgt_shrink_buffer_pools(void)
{
	uint64_t threads = 2 * (uint64_t)spdk_max(sysconf(_SC_NPROCESSORS_ONLN), 1) + 2;
	struct spdk_iobuf_opts opts;

	spdk_iobuf_get_opts(&opts, sizeof(opts));
	opts.small_pool_count = spdk_min(opts.small_pool_count, 512 * threads);
	opts.large_pool_count = spdk_min(opts.large_pool_count, 48 * threads);
	spdk_iobuf_set_opts(&opts);
}

/* SPDK takes this option itself, and prints its own version alone. */
static bool
tgt_is_asked_for_version(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		if (strcmp(argv[i], "--version") == 0 || strcmp(argv[i], "-v") == 0) {
			return true;
		}
	}
	return false;
}

int
main(int argc, char **argv)
{
	struct spdk_app_opts opts;

	if (tgt_is_asked_for_version(argc, argv)) {
		printf("lwckv_tgt %d.%d.%d (%s)\n", LWCKV_VERSION_MAJOR, LWCKV_VERSION_MINOR,
		       LWCKV_VERSION_PATCH, SPDK_VERSION_STRING);
		return 0;
	}
	spdk_app_opts_init(&opts, sizeof(opts));
	opts.name = "lwckv_tgt";

	spdk_app_parse_args_rvals_t parsed =
		spdk_app_parse_args(argc, argv, &opts, NULL, NULL, NULL, NULL);

	if (parsed != SPDK_APP_PARSE_ARGS_SUCCESS) {
		return parsed == SPDK_APP_PARSE_ARGS_HELP ? 0 : 2;
	}
	/* For the files that SPDK makes, such as its trace. */
	umask(0077);
	/* A write past a limit on the size of files then fails like one to a full disk. */
	signal(SIGXFSZ, SIG_IGN);
	tgt_shrink_buffer_pools();

	int rc = spdk_app_start(&opts, tgt_started, NULL);

	spdk_app_fini();
	return rc == 0 ? 0 : 1;
}
