# SPDX-License-Identifier: BSD-3-Clause
"""A client of lwckv_tgt's JSON-RPC."""
