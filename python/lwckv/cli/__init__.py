# SPDX-License-Identifier: BSD-3-Clause
"""The lwckv command."""
