#!/bin/sh
# Waits for objects in FOLDER, and prints them.
until [ -e "$FOLDER/rendered" ]; do
  # Ends this loop if nobody is listening any more.
  printf '\n' >&2
  sleep 0.2
done
touch "$FOLDER/taken"
cat "$FOLDER/rendered"
