package sidecar

import (
	"encoding/json"
	"slices"
	"strconv"
)

// protocol is how one kind of sidecar is found, waited for and stopped.
type protocol struct {
	name string
	// injected and native may be nil, for never.
	injected, native func(pod) bool
	// The first of ready that listens decides.
	ready []endpoint
	quit  endpoint
	// quitMayBeClosed says that releases with no quit port run as native sidecars.
	quitMayBeClosed bool
	// tokenHeader carries the value of the variable tokenEnv, where that is set.
	tokenHeader, tokenEnv string
	// enable says what makes the sidecar accept a quit.
	enable string
}

// endpoint is a path on loopback. An annotation or a variable may move its port.
type endpoint struct {
	port            int
	path            string
	annotation, env string
}

func (e endpoint) url(p pod) string {
	port := e.port
	for _, text := range []string{p.marks[e.annotation], p.getenv(e.env)} {
		if moved, err := strconv.ParseUint(text, 10, 16); err == nil && moved > 0 {
			port = int(moved)
		}
	}
	// Istio and Linkerd take a quit from loopback only, and a number needs no resolver.
	return "http://127.0.0.1:" + strconv.Itoa(port) + e.path
}

const istioStatus = "sidecar.istio.io/status"

// LinkerdShutdown is the annotation that, set to "enabled", lets Linkerd's proxy be told to quit.
const LinkerdShutdown = "config.linkerd.io/proxy-admin-shutdown"

var protocols = []protocol{
	{
		name:     "istio",
		injected: marked(istioStatus),
		native: func(p pod) bool {
			var status struct{ InitContainers, Containers []string }
			if json.Unmarshal([]byte(p.marks[istioStatus]), &status) == nil && len(status.InitContainers)+len(status.Containers) > 0 {
				return slices.Contains(status.InitContainers, "istio-proxy")
			}
			return isTrue("sidecar.istio.io/nativeSidecar")(p)
		},
		ready:  []endpoint{{port: 15021, path: "/healthz/ready"}},
		quit:   endpoint{port: 15020, path: "/quitquitquit", annotation: "status.sidecar.istio.io/port"},
		enable: `Run the proxy as a native sidecar, with the pod annotation sidecar.istio.io/nativeSidecar: "true"`,
	},
	{
		name:     "linkerd",
		injected: marked("linkerd.io/proxy-version", "linkerd.io/control-plane-ns"),
		native: isTrue("config.linkerd.io/proxy-enable-native-sidecar",
			"config.beta.linkerd.io/proxy-enable-native-sidecar", "config.alpha.linkerd.io/proxy-enable-native-sidecar"),
		ready:  []endpoint{{port: 4191, path: "/ready", annotation: "config.linkerd.io/admin-port"}},
		quit:   endpoint{port: 4191, path: "/shutdown", annotation: "config.linkerd.io/admin-port"},
		enable: "Set the pod annotation " + LinkerdShutdown + ": enabled, or Linkerd's Helm value proxy.enableShutdownEndpoint",
	},
	{
		name:     "kuma",
		injected: isTrue("kuma.io/sidecar-injected"),
		// From 2.14, Envoy's admin interface is on a Unix socket, and only readiness has a port. Before, that port does not ask Envoy.
		ready:           []endpoint{{port: 9901, path: "/ready", annotation: "kuma.io/envoy-admin-port"}, {port: 9902, path: "/ready"}},
		quit:            endpoint{port: 9901, path: "/quitquitquit", annotation: "kuma.io/envoy-admin-port"},
		quitMayBeClosed: true,
		enable:          "Kuma's control plane stops the sidecar of a finished Job; from Kuma 2.14 it is a native sidecar",
	},
	{
		name:     "consul",
		injected: func(p pod) bool { return p.marks["consul.hashicorp.com/connect-inject-status"] == "injected" },
		native:   isTrue("consul.hashicorp.com/enable-consul-dataplane-as-sidecar"),
		// /graceful_startup is no check of readiness: it answers 200 when it times out, too.
		ready:  []endpoint{{port: 19000, path: "/ready"}},
		quit:   endpoint{port: 20600, path: "/graceful_shutdown", annotation: "consul.hashicorp.com/sidecar-proxy-lifecycle-graceful-port"},
		enable: `Set the pod annotation consul.hashicorp.com/enable-sidecar-proxy-lifecycle: "true"`,
	},
	{
		name:     "dapr",
		injected: func(p pod) bool { return p.getenv("DAPR_HTTP_PORT") != "" || isTrue("dapr.io/sidecar-injected")(p) },
		native:   isTrue("dapr.io/enable-native-sidecar"),
		// /v1.0/healthz would also wait for the application to listen.
		ready:       []endpoint{{port: 3500, path: "/v1.0/healthz/outbound", env: "DAPR_HTTP_PORT"}},
		quit:        endpoint{port: 3500, path: "/v1.0/shutdown", env: "DAPR_HTTP_PORT"},
		tokenHeader: "dapr-api-token", tokenEnv: "DAPR_API_TOKEN",
		enable: "If Dapr's API needs a token, put it in the variable DAPR_API_TOKEN",
	},
	{
		name:   "cloud-sql-proxy",
		ready:  []endpoint{{port: 9090, path: "/startup"}},
		quit:   endpoint{port: 9091, path: "/quitquitquit"},
		enable: "Start the proxy with --quitquitquit, and with --health-check for the wait",
	},
	{
		name:   "envoy",
		ready:  []endpoint{{port: 9901, path: "/ready"}},
		quit:   endpoint{port: 9901, path: "/quitquitquit"},
		enable: "Give Envoy an admin listener on port 9901, or name its own with --sidecar-quit-url",
	},
}

func marked(keys ...string) func(pod) bool {
	return func(p pod) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return p.marks[key] != "" })
	}
}

func isTrue(keys ...string) func(pod) bool {
	return func(p pod) bool {
		return slices.ContainsFunc(keys, func(key string) bool {
			value, _ := strconv.ParseBool(p.marks[key])
			return value
		})
	}
}
