#!/bin/sh
pull() {
  [ ${#1} -lt 124 ] && { frame $((${#1} + 4)) && field $((${#1} + 2)) && field ${#1} && printf %s "$1"; } | cri ImageService/PullImage
}

# pull_images KUBEADM CONFIG PATTERN: those of kubeadm's images that match, all at once.
# If one fails, kubeadm pulls them itself: one by one, with retries, and saying what is wrong.
pull_images() {
  images=$("$1" config images list --config "$2")
  pulls='' failed=''
  for image in $(printf '%s\n' "$images" | grep -E "$3"); do
    pull "$image" &
    pulls="$pulls $!"
  done
  for each in $pulls; do wait "$each" || failed=yes; done
  [ -z "$failed" ] || "$1" config images pull --config "$2"
}
