/* SPDX-License-Identifier: BSD-3-Clause */

/* The engine's own create.c, with lower limits on the sizes. */

#define CREATE_PM_BYTES_MIN (512ULL << 10)
#define CREATE_DEVICE_BYTES_MIN (8ULL << 20)

#include "lifecycle/create.c" // NOLINT(bugprone-suspicious-include)
