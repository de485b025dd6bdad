  # The end of `services`, two more sections, and the start of `plugins`.
  etc_hosts:
    192.0.2.1: [files.lab.test]
  resolv.conf: {search: lab.test, nameservers: [192.0.2.1]}
  ntp:
    chrony: {servers: [192.0.2.1 iburst]}
  loadbalancer:
    haproxy:
      defaults: {timeout_client: 7m}
    keepalived:
      global: {vrrp_garp_master_refresh: 60}
    target_ports: {http: 30080}
  audit:
    cluster_policy:
      rules:
        - {level: Metadata, verbs: [create], resources: [{group: "", resources: [configmaps]}]}
  coredns:
    deployment:
      metadata: {labels: {tuned: "yes"}}
rbac:
  accounts:
    - {name: reader, role: view, namespace: people}
  pss:
    defaults: {enforce: baseline}
gateway_nodes:
  - {name: gate, address: 192.0.2.31, username: lab, keyfile: key}
plugins:
  steps:
    install: true
    greeting: hello
    db_password: 'pa"ss word'
    installation:
      procedures:
        - template: "*.yaml.j2"
        - config: {source: map.yaml.j2, do_render: false, destination: /opt/raw, destination_groups: [balancer], apply_required: false}
        - helm: {chart_path: small, namespace: people, values: {greeting: '{{ plugins.steps.greeting }}'}}
