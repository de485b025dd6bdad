#!/bin/bash
# Makes images of the programs in the Debian root folder `tools`, and puts them in registry/.
: "${tools:?}"
storage=registry/docker/registry/v2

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
