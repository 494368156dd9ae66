/* SPDX-License-Identifier: BSD-3-Clause */

#include "zone/through.h"

#include <linux/aio_abi.h>
#include <sys/syscall.h>

#include "spdk/env.h"
#include "spdk/string.h"

#include "util/flow.h"
#include "util/reactor.h"

/* After any other error, what has failed may be the flush of the disk's cache. */
static int
through_fail(int error)
{
	bool passes = error == ENOSPC || error == EDQUOT || error == EFBIG || error == EAGAIN ||
		      error == ENOMEM;

	return fail(passes ? -ENOSPC : -EIO, "the device failed a write of the log: %s",
		    spdk_strerror(error));
}

int
through_send(struct through *through, int fd, const void *buf, uint64_t offset, uint64_t bytes)
{
	struct iocb write = {.aio_lio_opcode = IOCB_CMD_PWRITE,
			     .aio_rw_flags = RWF_DSYNC,
			     .aio_fildes = (uint32_t)fd,
			     .aio_buf = (uintptr_t)buf,
			     .aio_nbytes = bytes,
			     .aio_offset = (int64_t)offset};

	through->bytes = bytes;
	through->yield_ticks = spdk_get_ticks();
	if ((through->context == 0 && syscall(SYS_io_setup, 1, &through->context) != 0) ||
	    syscall(SYS_io_submit, through->context, 1, &(struct iocb *){&write}) != 1) {
		return through_fail(errno);
	}
	return 0;
}

int
through_poll(struct through *through)
{
	struct io_event event;

	if (syscall(SYS_io_getevents, through->context, 0, 1, &event, &(struct timespec){}) != 1) {
		reactor_give_way(&through->yield_ticks);
		return STEP_BLOCKED;
	}
	return event.res == (int64_t)through->bytes
		       ? 0
		       : through_fail(event.res < 0 ? (int)-event.res : ENOSPC);
}

void
through_close(struct through *through)
{
	if (through->context != 0) {
		syscall(SYS_io_destroy, through->context);
	}
}
