#!/usr/bin/env bash
# Writes the generated part of manifests/ into a folder: `make manifests`. A test fails when the two differ.
#
#   manifests/generate.sh PROGRAM FOLDER
set -euo pipefail
upgrade=$1 out=$2
root=$(cd "$(dirname "$0")/.." && pwd)
crd=$root/examples/widget/crds/new.yaml

print() {
	"$upgrade" manifests --name widgets --image localhost/upgrade:dev --dir "$root/migrations" --crds "$crd" \
		--wait-for deployment/widget-webhook "$@"
}

rm -rf "$out/chart/migrations"
mkdir -p "$out"/{kustomize,argocd} "$out"/chart/{templates,migrations,crds}
print --namespace widgets >"$out/kustomize/upgrade.yaml"
print --namespace widgets --format argocd >"$out/argocd/upgrade.yaml"
print --format helm --apply-crds --param 'namespace={{ .Release.Namespace }}' >"$out/chart/templates/upgrade.yaml"

# A chart can read only its own files. In an operator's repository these two would live here.
cp "$root"/migrations/*.yaml "$out/chart/migrations/"
rm "$out"/chart/migrations/*.test.yaml
cp "$crd" "$out/chart/crds/widgets.yaml"
