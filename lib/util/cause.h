/* SPDX-License-Identifier: BSD-3-Clause */

/* The sentence that goes with a negative errno. Like errno, there is one for each thread. */

#ifndef LWCKV_UTIL_CAUSE_H
#define LWCKV_UTIL_CAUSE_H

#define CAUSE_BYTES 480

/* Sets the cause. The arguments may include the old one. */
void cause_set(const char *format, ...) __attribute__((format(printf, 1, 2), cold));

/* The same without the cost of formatting. */
void cause_set_literal(const char *text);

const char *cause_get(void);

/* Sets the cause and gives rc. */
#define fail(rc, ...) (cause_set(__VA_ARGS__), (rc))

/* The same for a system call that has just set errno; the system's reason is appended. */
int fail_errno(const char *action, const char *path);

#endif
