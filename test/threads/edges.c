/* SPDX-License-Identifier: BSD-3-Clause */

/* Tells ThreadSanitizer, which does not see into SPDK, that a message orders two threads. */

#include "spdk/thread.h"

#include <sanitizer/tsan_interface.h>

struct message {
	spdk_msg_fn fn;
	void *ctx;
};

int real_send(const struct spdk_thread *thread, spdk_msg_fn fn,
	      void *ctx) __asm__("__real_spdk_thread_send_msg");
int wrapped_send(const struct spdk_thread *thread, spdk_msg_fn fn,
		 void *ctx) __asm__("__wrap_spdk_thread_send_msg");

static void
deliver(void *arg)
{
	__tsan_acquire(arg);

	struct message message = *(struct message *)arg;

	free(arg);
	message.fn(message.ctx);
}

int
wrapped_send(const struct spdk_thread *thread, spdk_msg_fn fn, void *ctx)
{
	struct message *message = malloc(sizeof(*message));

	if (message == NULL) {
		return -ENOMEM;
	}
	*message = (struct message){fn, ctx};
	__tsan_release(message);
	return real_send(thread, deliver, message);
}

const char *suppressions(void) __asm__("__tsan_default_suppressions");

/* SPDK's log calls localtime() from any thread. A peek reads what may be changing, and then checks
 * it. */
const char *
suppressions(void)
{
	return "race:get_timestamp_prefix\nrace:record_peek";
}
