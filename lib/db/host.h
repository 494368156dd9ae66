/* SPDX-License-Identifier: BSD-3-Clause */

/* The SPDK application inside another program: one for the process, on a thread of its own. */

#ifndef LWCKV_DB_HOST_H
#define LWCKV_DB_HOST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HOST_CAUSE_BYTES 512U

struct host_options {
	/* Each may be NULL or 0. Without a mask its one reactor may use the caller's cores. */
	char *json_conf;
	char *core_mask;
	unsigned int memory_mb;
	unsigned int hugepages;
	/* It prints SPDK's errors. */
	bool prints;
};

/* The cause of the calling thread's last failure. */
const char *host_cause(void);
int host_fail(int rc, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Fails in the child of a fork. */
int host_check(void);

/* Starts it, or else loads a configuration that is new to it. */
int host_start(const struct host_options *options);

/* Flushes and closes the stores. Nothing may call it afterwards. */
void host_stop(void);

/* Runs a JSON-RPC method that has these parameters, as an SPDK configuration would. */
struct spdk_json_write_ctx;
int host_configure(const char *method,
		   void (*write_params)(struct spdk_json_write_ctx *w, const void *arg),
		   const void *arg);

struct host_call {
	/*
	 * On the stores' thread. It returns 0, and host_end() follows; or an error, after which
	 * lwckv_last_error() is the cause; or HOST_AGAIN, like -ENOMEM, to be run again.
	 */
	int (*start)(struct host_call *call);
	/* It takes long, so spinning would gain nothing. */
	bool is_slow;

	/* The rest is the host's. */
	struct host_call *next;
	_Atomic uint32_t state;
	int rc;
	char *cause;
};

#define HOST_AGAIN 1

/* Blocks until its end. */
int host_run(struct host_call *call);

/* The call is gone afterwards. */
void host_end(struct host_call *call, int rc, const char *cause);

/* Runs the function on the stores' thread, again and again until it returns true. */
int host_until(bool (*function)(void *arg), void *arg);

/* For work that a poller of the caller's finds: keeps the host from sleeping through it. */
void host_ring(void);

#endif
