#!/usr/bin/env bash
# The first process of the node that node.sh starts, in network, mount, pid, UTS and IPC namespaces of its own.
# When it dies, the kernel removes every process, mount and link that it made.
set -euo pipefail
if [ $$ != 1 ] || [ ! -e "${NODE_STATE:-}/.node" ]; then
	echo "hack/node-init.sh is run by hack/node.sh." >&2
	exit 1
fi
sandbox_image=$1
cd "$NODE_STATE"

# These addresses exist in this network namespace alone.
node_ip=10.200.0.1 api_ip=10.96.0.1 pod_range=10.244.0.0/24 service_range=10.96.0.0/24

shield_the_machine() {
	hostname node
	# First, or mount would leave /run/mount behind.
	mount -n -t tmpfs tmpfs /run
	# With bind, a remount changes this namespace's view and not the shared file system. So no cgroup can be written.
	awk '$2 ~ "^/sys(/|$)" { print $2 }' /proc/mounts >/run/sys-mounts
	while read -r point; do mount -o remount,bind,ro "$point"; done </run/sys-mounts
	# Nor can any sysctl, but for net.*, which belongs to the namespace and which the CNI plugin sets.
	mount --bind /proc/sys /proc/sys
	mount --bind /proc/sys/net /proc/sys/net
	mount -o remount,bind,ro /proc/sys
	# The kubelet does not start unless it reads these values, so it gets files that hold them.
	local setting file
	for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
		kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
		file=$(mktemp -p /run)
		echo "${setting#*=}" >"$file"
		mount --bind "$file" "/proc/sys/${setting%=*}"
	done
	# The kubelet and the CNI plugins have paths under these two built in.
	mkdir -p var/lib var/log
	mount --bind var/lib /var/lib
	mount --bind var/log /var/log
	# For the kubelet's volumes. unshare has already cut propagation to the machine.
	mount --make-rshared /
}

make_network() {
	ip link set lo up
	# The API server listens on the address of the Service `kubernetes`, so that pods need no kube-proxy.
	ip address add $api_ip/32 dev lo
	ip link add node0 type veth peer name node1
	ip address add $node_ip/24 dev node0
	ip link set node0 up
	ip link set node1 up
	# ptp routes each pod through the node, with no bridge and no iptables.
	mkdir cni
	cat >cni/pods.conflist <<-END
		{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "ptp",
		  "ipam": {"type": "host-local", "subnet": "$pod_range", "routes": [{"dst": "0.0.0.0/0"}]}}]}
	END
}

make_credentials() {
	local token
	token=$(openssl rand -hex 16)
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=kubernetes \
		-addext "subjectAltName=IP:$api_ip,DNS:kubernetes.default.svc" -keyout api.key -out api.crt
	openssl ecparam -name prime256v1 -genkey -noout -out accounts.key
	echo "$token,admin,admin,system:masters" >tokens.csv
	cat >kubeconfig <<-END
		apiVersion: v1
		kind: Config
		current-context: node
		contexts: [{name: node, context: {cluster: node, user: admin}}]
		clusters: [{name: node, cluster: {server: "https://$api_ip", certificate-authority: "$PWD/api.crt"}}]
		users: [{name: admin, user: {token: "$token"}}]
	END
	chmod 600 kubeconfig tokens.csv
}

start() { "$@" >"log/$1.log" 2>&1 & }

await() {
	local end=$((SECONDS + 60))
	until "$@" >/dev/null 2>&1; do
		((SECONDS < end)) || { echo "gave up on: $*" >&2 && exit 1; }
		sleep 0.2
	done
}

start_runtime() {
	# As "rootless", runc goes on without a cgroup where it can make none.
	printf '#!/bin/sh\nexec runc --rootless=true "$@"\n' >bin/runc-without-cgroups
	chmod +x bin/runc-without-cgroups
	cat >containerd.toml <<-END
		version = 2
		root = "/run/containerd-root"
		disabled_plugins = ["io.containerd.internal.v1.opt"] # It would create /opt/containerd.
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = "localhost/standin:e2e"
		disable_cgroup = true
		disable_apparmor = true
		restrict_oom_score_adj = true
		cni = { bin_dir = "$NODE_RUNTIME/usr/lib/cni", conf_dir = "$PWD/cni" }
		[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
		runtime_type = "io.containerd.runc.v2"
		options = { BinaryName = "$PWD/bin/runc-without-cgroups" }
	END
	start containerd --config containerd.toml
	await ctr version
	ctr --namespace k8s.io images import "$sandbox_image"
}

start_api_server() {
	start etcd --data-dir /run/etcd --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379 \
		--listen-peer-urls http://127.0.0.1:2380
	# With aggregator routing, a call to a webhook goes to one of its Service's endpoints and not to the cluster IP.
	start kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address $api_ip --secure-port 443 \
		--advertise-address $node_ip --endpoint-reconciler-type none --service-cluster-ip-range $service_range \
		--enable-aggregator-routing --kubelet-preferred-address-types InternalIP \
		--tls-cert-file api.crt --tls-private-key-file api.key --token-auth-file tokens.csv --authorization-mode RBAC \
		--service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
		--service-account-issuer https://kubernetes.default.svc
}

start_node() {
	await kubectl get --raw /readyz
	start kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port 0 --root-ca-file api.crt \
		--service-account-private-key-file accounts.key --flex-volume-plugin-dir /run/volume-plugins
	start kube-scheduler --kubeconfig kubeconfig --leader-elect=false --secure-port 0
	cat >kubelet.yaml <<-END
		apiVersion: kubelet.config.k8s.io/v1beta1
		kind: KubeletConfiguration
		# For kubectl logs. Nothing outside the namespace can reach it.
		address: $node_ip
		authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
		authorization: {mode: AlwaysAllow}
		# No cgroups, no sysctls, no iptables, and no claim on the OOM killer's mercy.
		cgroupDriver: cgroupfs
		cgroupsPerQOS: false
		enforceNodeAllocatable: []
		protectKernelDefaults: true
		makeIPTablesUtilChains: false
		oomScoreAdj: 0
		# The machine's swap, disk and resolver are none of its business, and no image can be pulled again.
		failSwapOn: false
		evictionHard: {memory.available: "0%", nodefs.available: "0%", nodefs.inodesFree: "0%", imagefs.available: "0%"}
		imageGCHighThresholdPercent: 100
		resolvConf: ""
		volumePluginDir: /run/volume-plugins
	END
	start kubelet --config kubelet.yaml --kubeconfig kubeconfig --node-ip $node_ip \
		--container-runtime-endpoint unix:///run/containerd/containerd.sock
}

shield_the_machine
make_network
make_credentials
start_api_server
start_runtime
start_node
# As it waits, bash reaps the orphans that come to pid 1. A cluster that was forgotten ends after three hours.
sleep 3h
