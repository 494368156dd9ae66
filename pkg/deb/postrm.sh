#!/bin/sh
# Even a purge leaves the stores in /var/lib/lwckv.
set -e

if [ "$1" = purge ]; then
	rm -f /etc/systemd/system/multi-user.target.wants/lwckv.service \
		/etc/systemd/system/multi-user.target.wants/lwckv-node.service
fi
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
fi
