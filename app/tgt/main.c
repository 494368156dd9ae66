/* SPDX-License-Identifier: BSD-3-Clause */

/* lwckv_tgt: an SPDK application that serves stores. The RPC methods register themselves. */

#include "spdk/stdinc.h"
#include "spdk/event.h"
#include "spdk/thread.h"
#include "spdk/util.h"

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

int
main(int argc, char **argv)
{
	struct spdk_app_opts opts;

	spdk_app_opts_init(&opts, sizeof(opts));
	opts.name = "lwckv_tgt";

	spdk_app_parse_args_rvals_t parsed =
		spdk_app_parse_args(argc, argv, &opts, NULL, NULL, NULL, NULL);

	if (parsed != SPDK_APP_PARSE_ARGS_SUCCESS) {
		return parsed == SPDK_APP_PARSE_ARGS_HELP ? 0 : 2;
	}
	/* The socket has no authentication, and takes its mode from the umask. */
	umask(0077);
	tgt_shrink_buffer_pools();

	int rc = spdk_app_start(&opts, tgt_started, NULL);

	spdk_app_fini();
	return rc == 0 ? 0 : 1;
}
