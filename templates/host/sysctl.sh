#!/bin/sh
# Sets a kernel parameter. A minimal host has no sysctl program.
set_sysctl() { printf '%s\n' "$2" >"/proc/sys/$1"; }
