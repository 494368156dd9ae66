/* SPDX-License-Identifier: BSD-3-Clause */

/* lwckv_tgt: an SPDK application that serves stores. The RPC methods register themselves. */

#include "spdk/stdinc.h"
#include "spdk/event.h"
#include "spdk/util.h"
#include "spdk/trace.h"
#include "spdk/version.h"

#include "lwckv/lwckv.h"
#include "app/rest.h"

#define TGT_NOT_GIVEN UINT64_MAX

static void
tgt_started(void *arg)
{
	rest_start(NULL);
}

static void
tgt_stop(void)
{
	rest_stop();
	spdk_app_stop(0);
}

static void
tgt_allow_many_clients(void)
{
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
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
	opts.shutdown_cb = tgt_stop;
	opts.num_entries = TGT_NOT_GIVEN;

	spdk_app_parse_args_rvals_t parsed =
		spdk_app_parse_args(argc, argv, &opts, NULL, NULL, NULL, NULL);

	if (parsed != SPDK_APP_PARSE_ARGS_SUCCESS) {
		return parsed == SPDK_APP_PARSE_ARGS_HELP ? 0 : 2;
	}
	/* A trace is a file in /dev/shm that a crash leaves behind, so there is none unasked. */
	if (opts.num_entries == TGT_NOT_GIVEN) {
		opts.num_entries =
			opts.tpoint_group_mask != NULL ? SPDK_DEFAULT_NUM_TRACE_ENTRIES : 0;
	}
	/* For the files that SPDK makes, such as its trace. */
	umask(0077);
	/* A write past a limit on the size of files then fails like one to a full disk. */
	signal(SIGXFSZ, SIG_IGN);
	tgt_allow_many_clients();
	rest_shrink_pools(&opts, (uint32_t)spdk_max(sysconf(_SC_NPROCESSORS_ONLN), 1));

	int rc = spdk_app_start(&opts, tgt_started, NULL);

	/* SPDK's handlers would send a message to a thread that is gone. */
	signal(SIGINT, SIG_IGN);
	signal(SIGTERM, SIG_IGN);
	spdk_app_fini();
	return rc == 0 ? 0 : 1;
}
