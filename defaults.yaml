# kubelift's defaults, compiled in. An inventory is merged over them: maps by key, while a list replaces a list.
format: 1

node_defaults:
  connection_timeout: 10

services:
  kubeadm:
    apiVersion: kubeadm.k8s.io/v1beta4
    kind: ClusterConfiguration
    # The default is a supported minor version that a Cilium release is tested on.
    # A running cluster keeps its version, endpoint and subnets, whatever these defaults say.
    kubernetesVersion: v1.36.7
    controlPlaneEndpoint: '{{ "[" ~ cluster_name ~ "]" if cluster_name | isipv6 else cluster_name }}:6443'
    networking:
      podSubnet: '{{ "fd02::/48" if nodes[0].internal_address | isipv6 else "10.128.0.0/14" }}'
      serviceSubnet: '{{ "fd03::/112" if nodes[0].internal_address | isipv6 else "172.30.0.0/16" }}'
    imageRepository: registry.k8s.io
    # Far quicker than RSA to generate and to use. Service account tokens are signed with RSA all the same.
    encryptionAlgorithm: ECDSA-P256
    apiServer:
      # This variable lets one cluster-wide configuration bind each API server to its own node's address.
      extraEnvs:
        - name: NODE_IP
          valueFrom: {fieldRef: {fieldPath: status.hostIP}}
      extraArgs:
        bind-address: $(NODE_IP)
        shutdown-watch-termination-grace-period: 2s
        # shutdown-delay-duration depends on the endpoint: 3s behind kubelift's haproxy, 15s behind any other balancer.
  kubeadm_kubelet:
    apiVersion: kubelet.config.k8s.io/v1beta1
    kind: KubeletConfiguration
    cgroupDriver: systemd
    serializeImagePulls: false
  kubeadm_kube-proxy:
    apiVersion: kubeproxy.config.k8s.io/v1alpha1
    kind: KubeProxyConfiguration
  kubeadm_flags:
    # The checks that the inventory lists are added to these.
    ignorePreflightErrors: Port-6443,CoreDNSUnsupportedPlugins

  cri:
    containerRuntime: containerd
    containerdConfig:
      # The format of these settings. A host gets them in the newest format that its containerd knows.
      version: 2
      plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc: &runc
        runtime_type: io.containerd.runc.v2
      plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options: &runc-options
        SystemdCgroup: '{{ services.kubeadm_kubelet.cgroupDriver == "systemd" }}'
      plugins."io.containerd.grpc.v1.cri".registry: &registry
        config_path: /etc/containerd/certs.d
      # Where pod networks put their plugins. Debian's build of containerd would look elsewhere.
      plugins."io.containerd.grpc.v1.cri".cni: &cni
        bin_dir: /opt/cni/bin
    # Replaces containerdConfig above if the inventory's containerdConfig has `version: 3` or `4`.
    containerdConfigVersion3:
      version: 3
      plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc: *runc
      plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc.options: *runc-options
      plugins."io.containerd.cri.v1.images".registry: *registry
      plugins."io.containerd.cri.v1.runtime".cni: *cni

  downloads:
    kubernetes: https://dl.k8s.io/release
    helm: https://get.helm.sh
    cni-plugins: https://github.com/containernetworking/plugins/releases/download
  helm:
    version: v4.2.4

  packages:
    mandatory:
      conntrack: true
      iptables: true
      iproute2: true
      kmod: true
      curl: true
      ca-certificates: true
      openssl: true
      tar: true
      unzip: false
      semanage: false
    # Package names by OS family. Anything that is not listed is installed under its own name.
    associations:
      debian:
        containerd: {package_name: containerd}
        tar: {package_name: []}
        semanage: {package_name: []}
      rhel:
        containerd: {package_name: containerd.io}
        conntrack: {package_name: conntrack-tools}
        iptables: {package_name: iptables-nft}
        iproute2: {package_name: iproute}
        semanage: {package_name: policycoreutils-python-utils}

  sysctl:
    net.ipv4.ip_forward: {value: 1, groups: &kubernetes [control-plane, worker]}
    net.bridge.bridge-nf-call-iptables: {value: 1, groups: *kubernetes}
    net.ipv4.ip_nonlocal_bind: {value: 1, groups: [balancer]}
    net.ipv6.conf.all.forwarding:
      value: 1
      groups: *kubernetes
      install: &ipv6 '{{ ":" in (services.kubeadm.networking.podSubnet | default("") ~ nodes[0].internal_address) }}'
    net.bridge.bridge-nf-call-ip6tables: {value: 1, groups: *kubernetes, install: *ipv6}
    net.ipv6.ip_nonlocal_bind: {value: 1, groups: [balancer], install: *ipv6}

  modprobe:
    debian: &modules
      - {modulename: overlay, groups: *kubernetes}
      - {modulename: br_netfilter, groups: *kubernetes}
      - {modulename: nf_conntrack, groups: *kubernetes}
    rhel: *modules

backups:
  every: 12h
  keep: 6

# With no pod network named here, a new cluster gets Cilium.
plugins: {}

# The settings behind each `hardening` switch. By default a new cluster gets them all, and a running cluster keeps
# only the settings that it already has.
measures:
  encryption:
    services/encryption: &encryption {resources: [secrets]}
  audit:
    services/audit/cluster_policy: &audit
      apiVersion: audit.k8s.io/v1
      kind: Policy
      omitStages: [RequestReceived]
      rules:
        - {level: Metadata, resources: [{group: "", resources: [secrets]}]}
        - {level: None, verbs: [get, list, watch]}
        - {level: None, resources: [{group: coordination.k8s.io}, {group: events.k8s.io}]}
        - {level: Metadata}
  pod_security:
    rbac/pss:
      pod-security: enabled
      defaults:
        enforce: privileged
        enforce-version: latest
        audit: baseline
        audit-version: latest
        warn: baseline
        warn-version: latest
      exemptions: &exemptions {usernames: [], runtimeClasses: [], namespaces: [kube-system]}
  no_profiling:
    services/kubeadm/apiServer/extraArgs/profiling: false
    services/kubeadm/controllerManager/extraArgs/profiling: false
    services/kubeadm/scheduler/extraArgs/profiling: false
  strong_ciphers:
    services/kubeadm/apiServer/extraArgs/tls-cipher-suites: &ciphers TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384
    services/kubeadm/etcd/local/extraArgs/cipher-suites: *ciphers
    services/kubeadm_kubelet/tlsCipherSuites:
      - TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256
      - TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256
      - TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384
      - TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384
  etcd_corruption_checks:
    # etcd 3.6 dropped the setting's `experimental` prefix. This is an environment variable because etcd exits on an
    # unknown flag, but not on an unknown variable.
    services/kubeadm/etcd/local/extraEnvs:
      - name: >-
          {% set tag = services.kubeadm.etcd.local.imageTag | default("") | string %}ETCD_{{ "EXPERIMENTAL_"
          if tag.lstrip("v").startswith("3.5") or not tag and (services.kubeadm.kubernetesVersion | versionkey)[1] < 34
          else "" }}CORRUPT_CHECK_TIME
        value: 4h
  system_reservation:
    # A larger host reserves more, through a kubelet patch for that host.
    services/kubeadm_kubelet/systemReserved: {cpu: 100m, memory: 256Mi}
  graceful_shutdown:
    # Ubuntu lets no program delay a shutdown for more than 30 s.
    services/kubeadm_kubelet/shutdownGracePeriod: 30s
    services/kubeadm_kubelet/shutdownGracePeriodCriticalPods: 10s

# These defaults apply only if the inventory has the section, so that no cluster gets a feature without asking.
when_set:
  services/ntp/chrony:
    makestep: 5 -1
    rtcsync: true
  services/encryption: *encryption
  services/audit/cluster_policy: *audit
  services/coredns:
    add_etc_hosts_generated: true
    configmap:
      # kubeadm's own Corefile, plus the `hosts` plugin, which serves the Hosts file.
      Corefile:
        .:53:
          errors: true
          health:
            default: {data: {lameduck: 5s}}
          ready: true
          hosts:
            default: {priority: 1, file: /etc/coredns/Hosts, data: {fallthrough: true}}
          kubernetes:
            default:
              priority: 1
              zone: ['{{ services.kubeadm.networking.dnsDomain | default("cluster.local") }}', in-addr.arpa, ip6.arpa]
              data: {pods: insecure, fallthrough: [in-addr.arpa, ip6.arpa], ttl: 30}
          prometheus: :9153
          forward: [., /etc/resolv.conf]
          cache: 30
          loop: true
          reload: true
          loadbalance: true
  rbac/pss:
    pod-security: enabled
    defaults:
      enforce: baseline
      enforce-version: latest
      audit: baseline
      audit-version: latest
      warn: baseline
      warn-version: latest
    exemptions: *exemptions
