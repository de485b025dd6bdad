#!/bin/sh
# put_files_back WORK: each file that was written for it is again as it was last loaded.
put_files_back() {
  [ -e "/var/lib/kubelift/pending/$1" ] && [ -d "/var/lib/kubelift/loaded/$1" ] || return 0
  find "/var/lib/kubelift/loaded/$1" -type f -printf '/%P\n' | while IFS= read -r file; do
    echo "putting the previous $file back"
    cp -p "/var/lib/kubelift/loaded/$1$file" "$file.previous" && mv -f "$file.previous" "$file"
  done
}
