#!/bin/sh
scratch=$(mktemp -d /run/kubelift-XXXXXX)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch" || exit

login_of() { if [ -e "login-$1" ]; then echo "login-$1/curlrc"; else echo /dev/null; fi; }
