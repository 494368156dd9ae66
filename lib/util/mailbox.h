/* SPDX-License-Identifier: BSD-3-Clause */

/* A lock-free list that any thread adds to and one thread empties. It never runs out of room. */

#ifndef LWCKV_UTIL_MAILBOX_H
#define LWCKV_UTIL_MAILBOX_H

#include "spdk/stdinc.h"

#include <stdatomic.h>

struct mail {
	struct mail *next;
};

struct mailbox {
	struct mail *_Atomic newest;
};

#define MAILBOX_CLOSED ((struct mail *)1)

/* Returns false if the mailbox is closed. */
static inline bool
mailbox_post(struct mailbox *mailbox, struct mail *mail)
{
	struct mail *newest = atomic_load_explicit(&mailbox->newest, memory_order_relaxed);

	do {
		mail->next = newest;
	} while (newest != MAILBOX_CLOSED &&
		 !atomic_compare_exchange_weak(&mailbox->newest, &newest, mail));
	return newest != MAILBOX_CLOSED;
}

/* Takes all the mail, oldest first. After `close`, it must not be called again. */
static inline struct mail *
mailbox_take(struct mailbox *mailbox, bool close)
{
	struct mail *list = NULL;

	if (!close && atomic_load_explicit(&mailbox->newest, memory_order_relaxed) == NULL) {
		return NULL;
	}
	for (struct mail *mail = atomic_exchange(&mailbox->newest, close ? MAILBOX_CLOSED : NULL),
			 *next;
	     mail != NULL; mail = next) {
		next = mail->next;
		mail->next = list;
		list = mail;
	}
	return list;
}

#endif
