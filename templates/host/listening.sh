#!/bin/sh
# Succeeds when something listens on PORT. A reload of haproxy succeeds even if the new process then fails.
cat /proc/net/tcp /proc/net/tcp6 2>/dev/null | grep -q ":$(printf %04X "$PORT") [0:]* 0A "
