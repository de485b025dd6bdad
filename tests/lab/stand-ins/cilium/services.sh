#!/bin/sh
# Serves ClusterIPs and node ports, with iptables where Cilium has eBPF.
balance() {
  call /api/v1/services >/tmp/services && call /apis/discovery.k8s.io/v1/endpointslices >/tmp/slices || return
  jq -rs '.[1].items as $slices | .[0].items[] | select(.spec.clusterIP // "None" | . != "None") as $service
    | .spec.ports[] as $port | ($port.protocol | ascii_downcase) as $protocol
    | [$slices[] | select(.metadata | .namespace == $service.metadata.namespace and .labels["kubernetes.io/service-name"] == $service.metadata.name)
      | (.ports[]? | select(.name == ($port.name // ""))).port as $target
      | .endpoints[]? | select(.conditions.ready != false) | {address: .addresses[0], $target}] as $backends
    | ($port.nodePort // empty | "-A CILIUM_SERVICES -p \($protocol) -m addrtype --dst-type LOCAL --dport \(.) -j MARK --or-mark 0x100000"),
      (range($backends | length) as $index | $backends[$index]
      | "-m statistic --mode random --probability \(1 / (($backends | length) - $index)) -j DNAT --to-destination \(.address):\(.target)" as $choice
      | "-A CILIUM_SERVICES -p \($protocol) -d \($service.spec.clusterIP) --dport \($port.port) \($choice)",
        ($port.nodePort // empty | "-A CILIUM_SERVICES -p \($protocol) -m addrtype --dst-type LOCAL --dport \(.) \($choice)"),
        "-A CILIUM_RETURN_PATH -s \(.address) -d \(.address) -m conntrack --ctstate DNAT -j MASQUERADE")
    ' /tmp/services /tmp/slices >/tmp/rules || return
  ! cmp -s /tmp/rules /tmp/applied || return 0
  printf '%s\n' '*nat' ':CILIUM_SERVICES - [0:0]' ':CILIUM_RETURN_PATH - [0:0]' \
    '-A CILIUM_RETURN_PATH -m mark --mark 0x100000/0x100000 -j MASQUERADE' "$(cat /tmp/rules)" COMMIT |
    iptables-restore -w --noflush || return
  for hook in PREROUTING OUTPUT; do feed nat $hook CILIUM_SERVICES 'cilium-feeder: CILIUM_SERVICES'; done
  feed nat POSTROUTING CILIUM_RETURN_PATH 'cilium-feeder: CILIUM_RETURN_PATH'
  # A UDP client that reuses its port would stay with a backend that has gone.
  touch /tmp/applied
  sed -n 's/.*-p udp .*--to-destination \(.*\):.*/\1/p' /tmp/applied | sort -u | while read -r backend; do
    grep -qF "destination $backend:" /tmp/rules || conntrack -D -p udp --reply-src "$backend" >/dev/null 2>&1
  done
  mv /tmp/rules /tmp/applied
}
