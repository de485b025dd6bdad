#!/bin/bash
# Makes the root folder of the lab's two servers: their programs, www/ and registry/.
# Arguments: the debian and addons cache entries, helm's version, etcd's tag, then VERSION=ENTRY for each Kubernetes,
# oldest first.
set -euo pipefail
shopt -s inherit_errexit
debian=$1 addons=$2 helm=$3 etcd_tag=$4
shift 4
tools=$debian/tools lib=/usr/lib/x86_64-linux-gnu storage=registry/docker/registry/v2

digest() { sha256sum <"$1" | cut -c-64; }

# take DIR PATH...: copies files from the Debian tools, with the libraries that they need.
take() {
  local dir=$1 path
  shift
  for path in "$@" $(chroot "$tools" ldd "$@" 2>/dev/null | grep -o '/[^ ]* (' | tr -d '(' | sort -u); do
    install -D "$tools$(chroot "$tools" readlink -f "$path")" "$dir${path/#\/lib\///usr/lib/}"
  done
}

# store FILE: moves a file into the registry's storage, and prints its digest.
store() {
  local hex
  hex=$(digest "$1")
  mkdir -p "$storage/blobs/sha256/${hex:0:2}/$hex"
  mv "$1" "$storage/blobs/sha256/${hex:0:2}/$hex/data"
  echo "$hex"
}

# seal: turns the folder layer/ into an uncompressed layer, and prints its digest.
seal() {
  tar -cf layer.tar --sort=name --mtime=@0 --owner=0 --group=0 -C layer .
  rm -r layer
  store layer.tar
}

describe() {
  printf '{"mediaType":"application/vnd.oci.image.%s","digest":"sha256:%s","size":%s}' \
    "$1" "$2" "$(stat -c %s "$storage/blobs/sha256/${2:0:2}/$2/data")"
}

link() { mkdir -p "$1" && printf 'sha256:%s' "$2" >"$1/link"; }

# publish NAME:TAG CONFIG LAYER...: adds an image. Writing the storage directly saves uploading gigabytes.
publish() {
  local repository=$storage/repositories/${1%:*} tag=${1#*:} settings=$2 ids='' layers='' config manifest hex
  shift 2
  for hex in "$@"; do
    ids+=",\"sha256:$hex\"" layers+=",$(describe layer.v1.tar "$hex")"
  done
  printf '{"architecture":"amd64","os":"linux","config":{"Env":["PATH=%s"],%s},"rootfs":{"type":"layers","diff_ids":[%s]}}' \
    /usr/local/bin:/usr/sbin:/usr/bin:/bin "$settings" "${ids#,}" >blob
  config=$(store blob)
  printf '{"schemaVersion":2,"mediaType":"application/vnd.oci.image.manifest.v1+json","config":%s,"layers":[%s]}' \
    "$(describe config.v1+json "$config")" "${layers#,}" >blob
  manifest=$(store blob)
  for hex in "$config" "$@"; do link "$repository/_layers/sha256/$hex" "$hex"; done
  link "$repository/_manifests/revisions/sha256/$manifest" "$manifest"
  link "$repository/_manifests/tags/$tag/current" "$manifest"
}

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
