/* SPDX-License-Identifier: BSD-3-Clause */

/* Lets the reactors sleep while no client and no store has work for them. */

#ifndef LWCKV_TGT_REST_H
#define LWCKV_TGT_REST_H

/* On the application's thread. */
void rest_start(void);
void rest_stop(void);

#endif
