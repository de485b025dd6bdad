#!/bin/sh
# Gets a chart into the folder CHART.
rm -rf "$CHART"
mkdir -p "$CHART"

helm() (
  [ "$1" != pull ] || use_proxy
  command helm "$@"
)

unpack_chart() {
  tar --no-same-owner -xf "$1" -C "$CHART"
  lift_chart
}

# A packaged chart has a folder of its own name around it.
lift_chart() {
  [ ! -e "$CHART/Chart.yaml" ] || return 0
  set -- "$CHART"/*/Chart.yaml
  [ -e "$1" ] || { echo "there is no Chart.yaml in this chart" >&2; return 1; }
  rm -rf "$CHART.inner"
  mv "${1%/*}" "$CHART.inner"
  rm -rf "$CHART"
  mv "$CHART.inner" "$CHART"
}

# Helm installs a chart's crds/ once and never upgrades them.
apply_crds() {
  crds=$(helm show crds "$CHART")
  [ -z "$crds" ] || printf '%s\n' "$crds" | kubectl apply --server-side --force-conflicts --field-manager kubelift -f -
}

# For a chart that is nothing but definitions, too large for a Helm release.
apply_rendered() {
  helm template "$CHART" --include-crds >"$CHART/rendered.yaml"
  kubectl apply --server-side --force-conflicts --field-manager kubelift -f "$CHART/rendered.yaml"
}
