#!/bin/sh
# exempt FROM TO: such traffic keeps its source, unless kube-proxy has marked it for masquerading.
exempt() {
  set -- POSTROUTING -s "$1" -d "$2" -m mark ! --mark 0x4000/0x4000 -m comment --comment kubelift-migration -j ACCEPT
  iptables -w -t nat -C "$@" 2>/dev/null || iptables -w -t nat -I "$@"
}
