#!/bin/sh
set -e

if [ "$1" = remove ] && [ -d /run/systemd/system ]; then
	deb-systemd-invoke stop lwckv-node.service lwckv.service || true
fi
find /usr/share/lwckv/python /usr/share/lwckv/scripts -name __pycache__ -prune -exec rm -r {} + || true
