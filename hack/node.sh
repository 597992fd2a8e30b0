#!/usr/bin/env bash
# A throwaway one-node cluster that runs real pods, with no Docker daemon and no registry.
#
#   hack/node.sh up | down         start the cluster, or remove it
#   hack/node.sh in COMMAND...     run COMMAND beside the cluster; only there can its API be reached
#   hack/node.sh load TARBALL      import an image
#
# It needs root on Debian or a relative. It installs nothing, and changes no cgroup, sysctl, mount or link of the
# machine: see node-init.sh. The cluster has no DNS, routes no Service but `kubernetes`, and enforces no limits.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
runtime=$root/.cache/runtime
state=${NODE_STATE:-$root/.cache/node}

die() { echo "hack/node.sh: $*" >&2; exit 1; }

# within SECONDS COMMAND... repeats COMMAND until it succeeds.
within() {
	local end=$((SECONDS + $1))
	shift
	until "$@" >/dev/null 2>&1; do
		((SECONDS < end)) || return 1
		sleep 0.2
	done
}

# Unpacks containerd, runc and the CNI plugins. The package lists are private too.
fetch_runtime() {
	[ ! -e "$runtime/.complete" ] || return 0
	command -v apt-get >/dev/null || die "this needs apt-get, to fetch containerd. Elsewhere use kind: see CONTRIBUTING.md."
	rm -rf "$runtime"
	mkdir -p "$runtime/apt/lists/partial" "$runtime/apt/cache"
	local apt=(apt-get -qq -o APT::Sandbox::User=root -o "Dir::State::Lists=$runtime/apt/lists" -o "Dir::Cache=$runtime/apt/cache") package
	"${apt[@]}" update
	(cd "$runtime/apt" && "${apt[@]}" download containerd runc containernetworking-plugins)
	for package in "$runtime"/apt/*.deb; do dpkg -x "$package" "$runtime"; done
	rm -rf "$runtime/apt"
	touch "$runtime/.complete"
}

start_time() { cut -d' ' -f22 "/proc/$1/stat" 2>/dev/null; }

# Prints the pid of the node's first process. The start time keeps a reused pid from being entered or killed.
init_pid() {
	local pid started
	read -r pid started 2>/dev/null <"$state/pid" && [ "$(start_time "$pid")" = "$started" ] && echo "$pid"
}

# No variable of the caller gets in, so neither does a kubeconfig or a proxy.
clean_env=(env -i "PATH=$state/bin:$runtime/usr/bin:$runtime/usr/sbin:$PATH:/usr/sbin:/sbin" "HOME=$state/home"
	"KUBECONFIG=$state/kubeconfig" "NODE_STATE=$state" "NODE_RUNTIME=$runtime")

inside() {
	local pid
	pid=$(init_pid) || die "no cluster is running. Start one with: hack/node.sh up"
	nsenter --target "$pid" --net --mount --pid --uts --ipc "${clean_env[@]}" sh -c 'cd "$0" && exec "$@"' "$PWD" "$@"
}

load() { inside ctr --namespace k8s.io images import - <"$1" >/dev/null; }

takes_pods() {
	[ "$(inside kubectl get node node -o 'jsonpath={.status.conditions[?(@.type=="Ready")].status}{.spec.taints}')" = True ] &&
		inside kubectl get serviceaccount/default configmap/kube-root-ca.crt service/kubernetes
}

up() {
	[ "$(id -u)" = 0 ] || die "this needs root. Without it, use kind: see CONTRIBUTING.md."
	! init_pid >/dev/null || die "a cluster is running already. Remove it with: hack/node.sh down"
	case $root/:$state/ in /run/* | /var/lib/* | /var/log/* | *:/run/* | *:/var/lib/* | *:/var/log/*)
		die "the node hides /run, /var/lib and /var/log. Move the checkout out of them." ;;
	esac
	local program servers etcd starter pid
	for program in ip nsenter unshare setsid openssl pgrep; do
		PATH=$PATH:/usr/sbin:/sbin command -v $program >/dev/null || die "$program is missing. Install iproute2, util-linux, openssl and procps."
	done
	servers=$(dirname "$(KUBEBUILDER_ASSETS='' "$root/hack/tool.sh" kube-apiserver)")
	[ -x "$servers/kubelet" ] || die "there is no kubelet in $servers. Install micromamba, which brings one, or use kind: see CONTRIBUTING.md."
	etcd=$("$root/hack/tool.sh" etcd)
	fetch_runtime
	make -s -C "$root" .cache/e2e/standin.tar

	down
	[ ! -e "$state" ] || die "$state exists, and is not a node's folder. Set NODE_STATE to a path that is free."
	mkdir -p "$state"/{bin,home,log}
	touch "$state/.node"
	chmod 700 "$state"
	ln -s "$etcd" "$servers"/{kube-apiserver,kube-controller-manager,kube-scheduler,kubelet,kubectl} "$state/bin/"
	setsid "${clean_env[@]}" unshare --net --mount --pid --uts --ipc --fork --kill-child --mount-proc --propagation private \
		bash "$root/hack/node-init.sh" "$root/.cache/e2e/standin.tar" >"$state/log/init.log" 2>&1 </dev/null &
	starter=$!
	within 10 pgrep -P $starter || die "the kernel refused new namespaces: $(cat "$state/log/init.log")"
	pid=$(pgrep -P $starter)
	echo "$pid $(start_time "$pid")" >"$state/pid"
	if ! { within 60 test -e "$state/log/kubelet.log" && within 120 takes_pods; }; then
		tail -n 5 "$state"/log/*.log >&2
		down
		die "the cluster did not become ready."
	fi
}

down() {
	local pid
	if pid=$(init_pid); then
		kill -KILL "$pid"
		within 60 test ! -e "/proc/$pid" || die "process $pid did not end."
	fi
	[ ! -e "$state/.node" ] || rm -rf --one-file-system "$state"
}

command=${1:-}
shift || true
case $command in
up | down | load) "$command" "$@" ;;
in) inside "$@" ;;
*) die "usage: hack/node.sh up | in COMMAND... | load TARBALL | down" ;;
esac
