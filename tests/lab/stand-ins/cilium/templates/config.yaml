apiVersion: v1
kind: ConfigMap
metadata: {name: cilium-config, namespace: {{ .Release.Namespace }}}
data:
  ipam: {{ .Values.ipam.mode }}
  cluster-pool-ipv4-cidr: {{ join " " .Values.ipam.operator.clusterPoolIPv4PodCIDRList }}
  routing-mode: {{ .Values.routingMode }}
  tunnel-protocol: {{ .Values.tunnelProtocol }}
  tunnel-port: {{ quote .Values.tunnelPort }}
  ipv4-native-routing-cidr: {{ quote .Values.ipv4NativeRoutingCIDR }}
  enable-tcx: {{ quote .Values.bpf.enableTCX }}
  enable-policy: {{ quote .Values.policyEnforcementMode }}
  enable-bpf-masquerade: {{ quote .Values.bpf.masquerade }}
  enable-host-legacy-routing: {{ quote .Values.bpf.hostLegacyRouting }}
  enable-egress-gateway: {{ quote .Values.egressGateway.enabled }}
  kube-proxy-replacement: {{ quote .Values.kubeProxyReplacement }}
  {{- if .Values.kubeProxyReplacement }}
  kube-proxy-replacement-healthz-bind-address: {{ quote .Values.kubeProxyReplacementHealthzBindAddr }}
  {{- end }}
  unmanaged-pod-watcher-interval: {{ ternary "15" "0" .Values.operator.unmanagedPodWatcher.restart | quote }}
  cni-chaining-mode: {{ .Values.cni.chainingMode }}
  custom-cni-conf: {{ quote .Values.cni.customConf }}
  {{- if not .Values.cni.customConf }}
  write-cni-conf-when-ready: /host/etc/cni/net.d/05-cilium.conflist
  cni-exclusive: {{ quote .Values.cni.exclusive }}
  {{- end }}
  {{- range $key, $value := .Values.extraConfig }}
  {{ $key }}: {{ quote $value }}
  {{- end }}
