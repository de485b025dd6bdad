#!/bin/bash
# Makes the root folder of the lab's two servers: their programs, www/ and registry/.
# Arguments: the debian and addons cache entries, helm's version, etcd's tag, then VERSION=ENTRY for each Kubernetes,
# oldest first.
set -euo pipefail
shopt -s inherit_errexit
debian=$1 addons=$2 helm=$3 etcd_tag=$4
shift 4
tools=$debian/tools lib=/usr/lib/x86_64-linux-gnu
# shellcheck source=tests/lab/recipes/images.sh
. "$SOURCES/images.sh"

take . /usr/bin/busybox /usr/bin/docker-registry
ln -s usr/lib lib
cp "$SOURCES/registry.yaml" .

mkdir -p www/files/helm www/cgi-bin linux-amd64
# shellcheck disable=SC2016 # tells a client the address that it comes from
printf '#!/usr/bin/busybox sh\necho\necho "$REMOTE_ADDR"\n' | install -m 755 /dev/stdin www/cgi-bin/client
archive=helm-v$helm-linux-amd64.tar.gz
ln "$addons/helm" linux-amd64/
tar -c --remove-files linux-amd64 | gzip -1 >"www/files/helm/$archive"
(cd www/files/helm && sha256sum "$archive" >"$archive.sha256sum")

take layer /usr/bin/busybox /etc/protocols $lib/lib{c.so.6,m.so.6,dl.so.2,pthread.so.0,resolv.so.2}
mkdir layer/bin && mkdir -m 1777 layer/tmp && ln -s usr/lib layer/lib
for applet in $("$tools/usr/bin/busybox" --list); do ln -s /usr/bin/busybox "layer/bin/$applet"; done
base=$(seal)

mapfile -t extensions < <(chroot "$tools" find $lib/xtables -name '*.so')
take layer /usr/sbin/{nft,conntrack,xtables-nft-multi} "${extensions[@]}"
for tool in ip{,6}tables{,-save,-restore}; do ln -s xtables-nft-multi "layer/usr/sbin/$tool"; done
netfilter=$(seal)

take layer /usr/bin/curl
curl=$(seal)
publish lab/busybox:1 '"Cmd":["sh"]' "$base" "$curl"
publish e2e-test-images/busybox:1.36.1-1 '"Cmd":["sh"]' "$base"

take layer /usr/bin/jq /usr/lib/cni/{loopback,ptp,host-local,portmap}
plugins=$(seal)
publish lab/network:1 '"Cmd":["sh"]' "$base" "$curl" "$plugins"

take layer /usr/sbin/{ip,bridge,tc} /usr/lib/cni/bridge
gcc -static -Os -o layer/usr/sbin/load-filter "$SOURCES/filter.c"
iproute=$(seal)
for image in cilium/{cilium,operator-generic}:v1.{18.7,19.6} calico/{node,kube-controllers}:v3.31.7 tigera/operator:v1.40.0 \
  flannel-io/flannel:v0.28.9; do
  publish "$image" '"Cmd":["sh"]' "$base" "$netfilter" "$curl" "$plugins" "$iproute"
done

archive=www/files/cni-plugins/v1.7.1/cni-plugins-linux-amd64-v1.7.1.tgz
mkdir -p "${archive%/*}"
tar -c -C "$tools/usr/lib/cni" ./{bridge,host-local,loopback,portmap} | gzip -1 >"$archive"
digest "$archive" >"$archive.sha256"

install -D -t layer/usr/local/bin "$tools"/usr/bin/etcd*
publish "etcd:$etcd_tag" '"Cmd":["etcd"]' "$base" "$(seal)"

mkdir layer && gcc -static -Os -o layer/pause "$SOURCES/pause.c"
pause=$(seal)

install -D -t layer "$addons/coredns" "$SOURCES/start-coredns.sh"
coredns=$(seal)

for release in "$@"; do
  version=v${release%%=*} binaries=${release#*=}
  downloads=www/files/kubernetes/$version/bin/linux/amd64
  mkdir -p "$downloads"
  stable=${version#v}
  printf %s "$version" >"www/files/kubernetes/stable-${stable%.*}.txt"
  for binary in kubeadm kubelet kubectl; do
    ln "$binaries/$binary" "$downloads/"
    printf %s "$(digest "$downloads/$binary")" >"$downloads/$binary.sha256"
  done

  for component in kube-{apiserver,controller-manager,scheduler,proxy}; do
    below=("$base")
    [ "$component" != kube-proxy ] || below+=("$netfilter")
    mkdir -p layer/usr/local/bin && ln "$binaries/$component" layer/usr/local/bin/
    publish "$component:$version" "\"Cmd\":[\"$component\"]" "${below[@]}" "$(seal)"
  done

  wanted=$(unshare --net "$binaries/kubeadm" config images list --kubernetes-version "$version")
  publish "$(grep -o 'pause:.*' <<<"$wanted")" '"Entrypoint":["/pause"]' "$pause"
  for name in coredns coredns/coredns; do
    publish "$name:$(sed -n 's|.*/coredns:||p' <<<"$wanted")" '"Entrypoint":["/start-coredns.sh"]' "$base" "$coredns"
  done
done
