#!/bin/sh
# From RHEL 10, cloud images lack br_netfilter. The package without a version is for the newest kernel, not this one.
provide_modules() { modinfo -- "$@" >/dev/null 2>&1 || dnf_install "kernel-modules-extra-$(uname -r)"; }
