/* SPDX-License-Identifier: BSD-3-Clause */

/* Growth is two calls. The store holds the second, like all others, until it is open again. */

#include "api/api.h"
#include "lifecycle/lifecycle.h"

struct grow_call {
	struct lwckv_channel *channel;
	lwckv_op_fn cb_fn;
	void *cb_arg;
};

static void
grow_started(void *arg, int rc, const struct lwckv_result *result)
{
	struct grow_call call = *(struct grow_call *)arg;
	bool held = rc == 0 && result->more;

	free(arg);
	if (held) {
		rc = channel_call(call.channel,
				  &(struct call){grow_end_start, false, call.cb_fn, call.cb_arg});
	}
	if (!held || rc != 0) {
		call.cb_fn(call.cb_arg, rc, result);
	}
	lwckv_put_channel(call.channel);
}

int
lwckv_grow_store(struct lwckv_channel *channel, lwckv_op_fn cb_fn, void *cb_arg)
{
	struct grow_call *call = cb_fn != NULL ? malloc(sizeof(*call)) : NULL;

	if (call == NULL) {
		return cb_fn == NULL ? fail(-EINVAL, "the callback is NULL")
				     : fail(-ENOMEM, "the process is out of memory");
	}
	*call = (struct grow_call){lwckv_get_channel(channel->store), cb_fn, cb_arg};

	int rc = channel_call(channel, &(struct call){grow_start, true, grow_started, call});

	if (rc != 0) {
		lwckv_put_channel(channel);
		free(call);
	}
	return rc;
}
