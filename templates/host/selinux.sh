#!/bin/sh
# SELinux lets haproxy use only well-known ports unless told otherwise. Red Hat's policy and Debian's name that differently.
if command -v selinuxenabled >/dev/null && selinuxenabled; then
  getsebool -a | sed -nE 's/^(haproxy_(connect_any|bind_all_tcp_ports|connect_all_tcp_ports)) --> off$/\1=1/p' | xargs -r setsebool -P
fi
