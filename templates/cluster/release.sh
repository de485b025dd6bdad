#!/bin/sh
# Gives Helm the post-renderer RENDERER, through which the objects in DIR's chart reach kubelift and come back.
export HELM_PLUGINS="$DIR"
mkdir -p "$DIR/post-renderer"
printf %s "$RENDERER" >"$DIR/post-renderer/script"
# /run may be mounted noexec, and Helm 3 wants something to execute.
launcher=$(mktemp /var/lib/kubelift-XXXXXX)
trap 'rm -f "$launcher"' EXIT
printf '#!/bin/sh\nexec sh %s/post-renderer/script\n' "$DIR" >"$launcher"
chmod 700 "$launcher"
ln -sf "$launcher" "$DIR/post-renderer/run"
cat >"$DIR/post-renderer/plugin.yaml" <<END
apiVersion: v1
type: postrenderer/v1
name: kubelift
version: 1.0.0
runtime: subprocess
runtimeConfig: {platformCommand: [{command: $launcher}]}
END

# A chart's crds/ never reach the post-renderer.
convert_crds() {
  files=$(crd_files)
  printf %s "$files" | xargs -rd '\n' grep -lF apiextensions.k8s.io/v1beta1 | while IFS= read -r file; do
    "$launcher" <"$file" >"$DIR/converted"
    mv "$DIR/converted" "$file"
  done
}

# try_daemon_sets NAMESPACE HELM-DRY-RUN...: sees that the API takes the new DaemonSets, before the old ones are let go.
try_daemon_sets() {
  namespace=$1
  shift
  "$@" >/dev/null
  awk '/^---/ { if (keep) printf "%s", text; keep = text = "" } { text = text $0 "\n" } /^kind: "?DaemonSet"?$/ { keep = 1 }
    END { if (keep) printf "%s", text }' "$DIR/answer" |
    kubectl -n "$namespace" apply --server-side --force-conflicts --dry-run=server -f -
}
