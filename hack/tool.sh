#!/usr/bin/env bash
# Prints the path of a program that the tests need, and installs it under .cache/ if it is not there yet.
#
#   hack/tool.sh kube-apiserver|kube-controller-manager|kubectl|etcd|helm|golangci-lint
#
# The first of these that has the program is used:
#   1. the folder KUBEBUILDER_ASSETS
#   2. conda-forge, through micromamba, mamba or conda
#   3. setup-envtest (kube-apiserver and kubectl), or a build from source (the others)
# so Go alone is enough. K8S_VERSION selects Kubernetes 1.34.3 (the default), 1.29.4 or 1.25.3,
# or 1.37.2, which is always built from source.
set -euo pipefail

K8S_VERSION=${K8S_VERSION:-1.34.3}
HELM_VERSION=4.2.0
LINT_VERSION=2.12.2

root=$(cd "$(dirname "$0")/.." && pwd)
cache=$root/.cache
name=${1:-}

say() { echo "hack/tool.sh: $*" >&2; }
die() { say "$@"; exit 1; }
found() { echo "$1"; exit 0; }

# once DIR COMMAND... fills DIR, unless an earlier call finished doing so.
once() {
	local dir=$1
	shift
	[ ! -e "$dir/.complete" ] || return 0
	mkdir -p "$cache"
	(
		if command -v flock >/dev/null; then flock 9; fi
		[ ! -e "$dir/.complete" ] || exit 0
		rm -rf "$dir"
		"$@" >&2 9>&- && touch "$dir/.complete"
	) 9>"$dir.lock"
}

conda_create() {
	local dir=$1 client
	shift
	for client in micromamba mamba conda; do
		command -v $client >/dev/null || continue
		say "installing $* with $client"
		$client create --yes --quiet --prefix "$dir" --override-channels --channel conda-forge "$@" && return 0
		say "$client failed; trying the next source"
		rm -rf "$dir"
	done
	return 1
}

go_install() {
	say "building $2, once; this takes a few minutes"
	GOBIN=$1/bin go install "$2"
}

build_etcd() {
	say "building etcd, once; this takes a few minutes"
	go -C "$root/tools" build -o "$1/bin/etcd" go.etcd.io/etcd/server/v3
}

# setup-envtest does not have every patch release, so this takes its latest of the same minor.
setup_envtest() {
	local assets
	say "downloading Kubernetes ${K8S_VERSION%.*} with setup-envtest"
	assets=$(go -C "$root/tools" tool setup-envtest use "${K8S_VERSION%.*}.x" --bin-dir "$1" -p path) &&
		ln -s "$assets" "$1/bin"
}

# Kubernetes names its own libraries at v0.0.0 and replaces them with folders that its module leaves out,
# so `go install` cannot build it. A scratch module points each one at its published version.
build_kubernetes() {
	local dir=$1 gomod module stamp=k8s.io/component-base/version minor=${K8S_VERSION#1.}
	shift
	say "building $* $K8S_VERSION, once; this is slow"
	mkdir -p "$dir" && cd "$dir" && go mod init scratch || return
	gomod=$(go list -m -f '{{.GoMod}}' "k8s.io/kubernetes@v$K8S_VERSION") || return
	for module in $(awk '$2 == "=>" && $3 ~ /^\.\/staging/ { print $1 }' "$gomod"); do
		go mod edit -replace "$module=$module@v0.${K8S_VERSION#1.}" || return
	done
	go mod edit -require "k8s.io/kubernetes@v$K8S_VERSION" &&
		go build -mod=mod -o bin/ -ldflags "-s -w -X $stamp.gitVersion=v$K8S_VERSION -X $stamp.gitMajor=1 -X $stamp.gitMinor=${minor%.*}" \
			"${@/#/k8s.io/kubernetes/cmd/}"
}

# provide DIR 'CONDA PACKAGES' FALLBACK [ARGUMENT] prints the program's path in DIR, or in the fallback's folder.
provide() {
	local dir=$cache/$1 packages=$2 fallback=$3
	shift 3
	local other=$dir-$fallback
	# shellcheck disable=SC2086 # packages is a list
	if [ ! -e "$other/.complete" ] && once "$dir" conda_create "$dir" $packages; then
		found "$dir/bin/$name"
	fi
	once "$other" "$fallback" "$other" "$@" ||
		die "could not install $name. Install micromamba, or put $name in a folder and set KUBEBUILDER_ASSETS to it."
	found "$other/bin/$name"
}

case $K8S_VERSION in
1.37.2 | 1.34.3 | 1.29.4 | 1.25.3) ;;
*) die "K8S_VERSION is $K8S_VERSION. Use 1.37.2, 1.34.3, 1.29.4 or 1.25.3, or set KUBEBUILDER_ASSETS for any other." ;;
esac

if [ -n "${KUBEBUILDER_ASSETS:-}" ]; then
	given=$KUBEBUILDER_ASSETS/$name
	if [ -x "$given" ]; then
		# With an old etcd, lists bypass the API server's watch cache, and that hides real faults.
		if [ "$name" != etcd ] || ! "$given" --version | grep '^etcd Version: 3\.[0-5]\.' >/dev/null; then
			found "$given"
		fi
	elif [ "$name" = kube-apiserver ]; then
		die "KUBEBUILDER_ASSETS is set, but $given is not a program. Correct it or unset it."
	fi
fi

# conda-forge has no such release yet.
if [ "$K8S_VERSION" = 1.37.2 ] && [[ $name = kube* ]]; then
	dir=$cache/kubernetes-$K8S_VERSION
	once "$dir" build_kubernetes "$dir" kube-apiserver kube-controller-manager kubectl || die "could not build Kubernetes $K8S_VERSION."
	found "$dir/bin/$name"
fi

kubernetes="kubernetes-server=$K8S_VERSION kubernetes-client=$K8S_VERSION"
case $name in
kube-apiserver | kubectl) provide "kubernetes-$K8S_VERSION" "$kubernetes" setup_envtest ;;
kube-controller-manager) provide "kubernetes-$K8S_VERSION" "$kubernetes" build_kubernetes kube-controller-manager ;;
helm) provide "helm-$HELM_VERSION" "kubernetes-helm=$HELM_VERSION" go_install "helm.sh/helm/v4/cmd/helm@v$HELM_VERSION" ;;
golangci-lint)
	path=$(provide "golangci-lint-$LINT_VERSION" "golangci-lint=$LINT_VERSION" \
		go_install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$LINT_VERSION")
	mkdir -p "$cache/bin"
	ln -sf "$path" "$cache/bin/golangci-lint"
	found "$cache/bin/golangci-lint"
	;;
etcd)
	dir=$cache/etcd-$(awk '$1 == "go.etcd.io/etcd/server/v3" && $2 ~ /^v/ { print $2 }' "$root/tools/go.mod")
	once "$dir" build_etcd "$dir" || die "could not build etcd from tools/."
	found "$dir/bin/etcd"
	;;
*) die "usage: hack/tool.sh kube-apiserver|kube-controller-manager|kubectl|etcd|helm|golangci-lint" ;;
esac
