#!/bin/sh
# It is for the operator to enable, start and restart the services.
set -e

if [ "$1" = configure ]; then
	py3compile -p lwckv /usr/share/lwckv/python
	if [ -d /run/systemd/system ]; then
		systemctl daemon-reload || true
	fi
fi
