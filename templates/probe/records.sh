#!/bin/sh
# What is printed after `record NAME` belongs to that name.
record() { printf '\0%s\0' "$1"; }
