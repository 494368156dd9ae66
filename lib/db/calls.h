/* SPDX-License-Identifier: BSD-3-Clause */

/* What the host needs of its calls. */

#ifndef LWCKV_DB_CALLS_H
#define LWCKV_DB_CALLS_H

#include "db/host.h"
#include "app/rest.h"

/* On the application's thread. `has_cores`: the process may use more than one. */
bool calls_start(bool has_cores);
void calls_stop(void);

#endif
