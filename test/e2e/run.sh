#!/usr/bin/env bash
# Runs what `make e2e` has built. The arguments go to the tests.
#
# Without E2E_KUBECONFIG it starts a node of its own. With it, the tests use that cluster, which must be one to throw
# away, and E2E_LOAD is the command that puts an image's tarball on its nodes, such as "kind load image-archive".
set -euo pipefail
cd "$(dirname "$0")/../.."
cache=$PWD/.cache

HELM3_VERSION=3.19.0
helm3=$cache/helm-$HELM3_VERSION
if [ ! -x "$helm3/bin/helm" ]; then
	rm -rf "$helm3"
	micromamba create --yes --quiet --prefix "$helm3" --override-channels --channel conda-forge kubernetes-helm=$HELM3_VERSION ||
		GOBIN=$helm3/bin go install helm.sh/helm/v3/cmd/helm@v$HELM3_VERSION
fi
kubectl=$(hack/tool.sh kubectl)
helm4=$(hack/tool.sh helm)

if [ -n "${E2E_KUBECONFIG:-}" ]; then
	load=${E2E_LOAD:?name the command that loads an image tarball into that cluster}
	beside=(env)
else
	export NODE_STATE=$cache/node-e2e
	hack/node.sh down
	trap 'hack/node.sh down' EXIT
	hack/node.sh up
	load="hack/node.sh load" beside=(hack/node.sh in) E2E_KUBECONFIG=$NODE_STATE/kubeconfig
fi
for image in upgrade webhook standin; do $load "$cache/e2e/$image.tar"; done
"${beside[@]}" "$cache/e2e/e2e.test" -test.v -test.parallel=8 -test.timeout=15m \
	-cluster "$E2E_KUBECONFIG" -root "$PWD" -kubectl "$kubectl" -helm3 "$helm3/bin/helm" -helm4 "$helm4" "$@"
