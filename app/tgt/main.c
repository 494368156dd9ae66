/* SPDX-License-Identifier: BSD-3-Clause */

/* lwckv_tgt: an SPDK application that serves stores over JSON-RPC. The methods register themselves.
 */

#include "spdk/stdinc.h"
#include "spdk/event.h"

static void
tgt_started(void *arg)
{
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

	int rc = spdk_app_start(&opts, tgt_started, NULL);

	spdk_app_fini();
	return rc == 0 ? 0 : 1;
}
