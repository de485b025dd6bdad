#!/bin/sh
# SELinux lets haproxy use only well-known ports unless told otherwise.
if command -v selinuxenabled >/dev/null && selinuxenabled; then setsebool -P haproxy_connect_any 1; fi
