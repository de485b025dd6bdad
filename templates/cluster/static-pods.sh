#!/bin/sh
# Stops, starts and watches the control plane of NODE.
LIVE=/etc/kubernetes/manifests

within() {
  end=$(($(date +%s) + $1))
  shift
  until "$@" >/dev/null 2>&1; do
    [ "$(date +%s)" -lt "$end" ] || return 1
    sleep 0.3
  done
}

# containerd keeps a bundle for each container that runs, and now and then forgets to remove one.
bundles_of() {
  grep -lsF "\"$1-$NODE\"" "$CONTAINERD_STATE"/io.containerd.runtime.v2.task/k8s.io/*/config.json | while read -r file; do
    [ ! -e "/proc/$(cat "${file%/*}/init.pid" 2>/dev/null || echo none)" ] || echo "${file%/*}"
  done
}
has_exited() { [ -z "$(bundles_of "$1")" ]; }

# answers COMPONENT PORT, wherever its present manifest has it listen.
answers() {
  flag() { sed -n "s/^ *- ['\"]\?--$2=\([^'\"]*\).*/\1/p" "$LIVE/$1.yaml" | tail -n 1; }
  port=$(flag "$1" secure-port) address=$(flag "$1" bind-address)
  case $address in
    '' | 0.0.0.0 | ::) address=127.0.0.1 ;;
    \$*) address=${API_SERVER%:*} ;;
    *:*) address=[$address] ;;
  esac
  curl -fsgk --noproxy '*' --max-time 2 "https://$address:${port:-$2}/healthz"
}

is_up() {
  case $1 in
    etcd) etcd_health ;;
    kube-apiserver) api /readyz 2 "$API_SERVER" ;;
    kube-controller-manager) answers "$1" 10257 ;;
    kube-scheduler) answers "$1" 10259 ;;
  esac
}

stop() {
  for component; do rm -f "$LIVE/$component.yaml"; done
  for component; do
    within 90 has_exited "$component" || { echo "$component does not stop: is the kubelet running?"; return 1; }
  done
  echo "stopped: $*"
}

# comes_up COMPONENT. Each start has a log of its own, and after three the component will not do better.
comes_up() {
  since=$(date +%s) starts=
  until is_up "$1" >/dev/null 2>&1; do
    starts=$({ echo "$starts" && find /var/log/pods -path "*/kube-system_$1-*" -name '*.log' -newermt "@$since"; } 2>/dev/null | sort -u)
    if [ "$(date +%s)" -ge $((since + 240)) ] || [ "$(echo "$starts" | grep -c .)" -gt 3 ]; then
      echo "$1 does not come up. Its last words:"
      find /var/log/pods -path "*/kube-system_$1-*" -name '*.log' -size +0 -printf '%T@ %p\n' | sort -n | tail -n 1 | cut -d' ' -f2- |
        xargs -r tail -n 8 | cut -c1-400
      return 1
    fi
    sleep 0.3
  done
  echo "up: $1"
}

# has_its_flags COMPONENT: the process that runs has those of its manifest. Flags that YAML or the kubelet rewrite are passed over.
has_its_flags() {
  running=$(bundles_of "$1" | while read -r bundle; do tr '\0' '\n' <"/proc/$(cat "$bundle/init.pid")/cmdline"; done)
  sed -n 's/^ *- \(--[^ $]*\)$/\1/p' "$LIVE/$1.yaml" | while IFS= read -r flag; do
    case $running in *"$flag"*) ;; *) echo "$1 runs without its ${flag%%=*}" && exit 1 ;; esac
  done
}
