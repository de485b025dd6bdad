#!/bin/sh
# set_image KIND/NAME CONFIG: its container of that name gets the image that kubeadm would give it.
set_image() {
  image=$(kubeadm config images list --config "$2" | grep "/${1#*/}:")
  kubectl -n kube-system set image "$1" "${1#*/}=$image"
}
