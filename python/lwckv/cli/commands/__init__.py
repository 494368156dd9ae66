# SPDX-License-Identifier: BSD-3-Clause
"""What each command of lwckv does."""
