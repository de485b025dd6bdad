#!/bin/sh
byte() { printf '%b' "\\0$(printf %o "$1")"; }

# Pulls through the CRI, as the kubelet would: ctr knows nothing of its credentials, and a host has no crictl.
# The request is a gRPC frame around two nested protobuf fields, each with a length of one byte.
ask_to_pull() {
  [ ${#1} -lt 124 ] || return 1
  { printf '\0\0\0\0' && byte $((${#1} + 4)) && printf '\n' && byte $((${#1} + 2)) && printf '\n' && byte ${#1} && printf %s "$1"; } |
    curl -sS --http2-prior-knowledge --noproxy '*' --unix-socket /run/containerd/containerd.sock -D - -o /dev/null \
      -H 'Content-Type: application/grpc' -H 'TE: trailers' --data-binary @- http://localhost/runtime.v1.ImageService/PullImage
}

# curl 7.76 now and then loses the status of a pull that has succeeded.
pull() {
  for _ in 1 2 3; do
    answer=$(ask_to_pull "$1") || true
    case $answer in *'grpc-status: 0'*) return 0 ;; *grpc-status:*) break ;; esac
  done
  echo "cannot pull $1: $(printf '%s\n' "$answer" | sed -n 's/^grpc-message: //p')" >&2
  return 1
}

# pull_images CONFIG PATTERN: those of kubeadm's images that match, all at once.
# If one fails, kubeadm pulls them itself: one by one, with retries, and saying what is wrong.
pull_images() {
  images=$(kubeadm config images list --config "$1")
  pulls='' failed=''
  for image in $(printf '%s\n' "$images" | grep -E "$2"); do
    pull "$image" &
    pulls="$pulls $!"
  done
  for each in $pulls; do wait "$each" || failed=yes; done
  [ -z "$failed" ] || kubeadm config images pull --config "$1"
}

# pull_gently CONFIG PATTERN, on a node that serves: much unwritten data at once would stall etcd's own writes.
pull_gently() {
  images=$(kubeadm config images list --config "$1")
  for image in $(printf '%s\n' "$images" | grep -E "$2"); do
    pull "$image" || kubeadm config images pull --config "$1"
    sync --file-system /var/lib/containerd 2>/dev/null || true
  done
}
