# Hosts behind a bastion and without internet access: packages, binaries, images and charts all come from one mirror.
cluster_name: k8s.example.com

values:
  mirror: mirror.example.com

gateway_nodes:
  - {name: bastion, address: bastion.example.com, username: jump}

node_defaults:
  username: ubuntu
  gateway: bastion

nodes:
  - {name: master-1, internal_address: 203.0.113.11, roles: [control-plane]}
  - {name: master-2, internal_address: 203.0.113.12, roles: [control-plane]}
  - {name: master-3, internal_address: 203.0.113.13, roles: [control-plane]}
  - {name: worker-1, internal_address: 203.0.113.21, roles: [worker]}

registry:
  # Holds Kubernetes' images under their official paths.
  endpoints: ['https://{{ values.mirror }}:5000']
  # Holds kubernetes/VERSION/bin/linux/ARCH/… and helm/helm-VERSION-linux-ARCH.tar.gz, with their checksum files.
  thirdparties: 'https://{{ values.mirror }}/files'
  # If the mirror needs a login, or has its own CA:
  # username: reader
  # password: '{{ env.MIRROR_PASSWORD }}'
  # ca_file: mirror-ca.pem

services:
  kubeadm:
    kubernetesVersion: v1.36.7
  packages:
    package_manager:
      replace-repositories: true
      repositories:
        - 'deb https://{{ values.mirror }}/ubuntu noble main universe'
  cri:
    containerdRegistriesConfig:
      # Sends every other registry's pulls, such as the add-ons', to the mirror too.
      _default:
        host."https://mirror.example.com:5000":
          capabilities: [pull, resolve]

plugins:
  cilium:
    chart: 'oci://{{ values.mirror }}:5000/charts/cilium'
