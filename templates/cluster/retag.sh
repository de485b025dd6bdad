#!/bin/sh
# retag VERSION [FLAG]: the same manifests with the images of VERSION, and with FLAG in place of any emulated version.
retag() {
  same_manifests
  for component in kube-apiserver kube-controller-manager kube-scheduler; do
    file=$WORK/new/manifests/$component.yaml
    sed -i -e '/^ *- --emulated-version=/d' -e "s|^\( *image: .*/$component:\)[^:@/]*\$|\1$1|" \
      -e "${2:+s|^\\( *- \\)$component\$|&\\n\\1$2|}" "$file"
    if ! grep -q "/$component:$1\$" "$file" || ! grep -qF -e "${2:-$1}" "$file"; then
      echo "the manifest of $component does not have kubeadm's image and command"
      return 1
    fi
  done
}
