//go:build e2e

package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/upgrade/upgrade/internal/api/object"
)

const (
	settings = "steps:\n  - match: {apiVersion: v1, kind: ConfigMap, name: settings}\n"
	succeeds = settings + "    edit:\n      - set: {path: .data.mode, value: new}\n"
	fails    = settings + "    assert: {that: .data.mode == \"new\", message: the mode is old}\n"
	hangs    = settings + "    wait: {until: .data.mode == \"new\"}\n"
)

// startJob starts the Job of one migration of the ConfigMap "settings".
func (s space) startJob(migration string, alter func(template object.Object)) (name string) {
	s.Helper()
	s.kubectl("create", "configmap", "settings", "--from-literal=mode=old")
	return s.applyJob(alter, "--object-namespace", s.name, "--dir", s.files(map[string]string{"1_mode.yaml": migration}))
}

// applyJob applies what `upgrade manifests` prints for some flags, once alter has had the pod's template.
func (s space) applyJob(alter func(template object.Object), flags ...string) (name string) {
	s.Helper()
	args := append([]string{"manifests", "--name", s.name, "--image", upgradeImage}, flags...)
	documents := strings.Split(s.run("", filepath.Join(*root, "bin/upgrade"), args...), "\n---\n")
	job := s.yaml(documents[len(documents)-1])
	alter(job.Map("spec", "template"))
	s.apply(strings.Join(documents[:len(documents)-1], "\n---\n"))
	s.apply(string(object.JSON(job)))
	return job.Name()
}

func (s space) yaml(text string) object.Object {
	s.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		s.Fatal(err)
	}
	return s.decode(string(data))
}

// inject does what Istio's injector does. In place of iptables, the name of the API server leads to the proxy.
func (s space) inject(template object.Object, native bool) {
	proxy := s.yaml(`{name: istio-proxy, image: "` + standinImage + `", args: [-istio=8s],
securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}`)
	spec, status := template.Map("spec"), `{"initContainers":["istio-init"],"containers":["istio-proxy"]}`
	ours := objects(spec.List("containers"))[0]
	if native {
		// With no startup probe, the kubelet does not hold our container back, so the wait is still ours to do.
		proxy["restartPolicy"] = "Always"
		spec["initContainers"], status = []any{proxy}, `{"initContainers":["istio-init","istio-proxy"],"containers":null}`
	} else {
		spec["containers"] = append(spec.List("containers"), map[string]any(proxy))
	}
	template.Map("metadata", "annotations")["sidecar.istio.io/status"] = status
	spec["hostAliases"] = []any{s.yaml(`{ip: 127.0.0.1, hostnames: [kubernetes.default.svc]}`)}
	ours["env"] = append(ours.List("env"),
		s.yaml(`{name: KUBERNETES_SERVICE_HOST, value: kubernetes.default.svc}`), s.yaml(`{name: KUBERNETES_SERVICE_PORT, value: "15001"}`))
}

func TestTheJobEndsBesideASlowProxy(t *testing.T) {
	t.Parallel()
	const failed = "Failed: PodFailurePolicy"
	for name, test := range map[string]struct {
		migration, flag string
		native          bool
		outcome         string
		exit            int64
		message, mode   string
		proxySaw        string
	}{
		"classic":           {migration: succeeds, outcome: "Complete", message: "applied", mode: "new", proxySaw: "carrying traffic, told to quit"},
		"native":            {migration: succeeds, native: true, outcome: "Complete", message: "applied", mode: "new", proxySaw: "carrying traffic"},
		"failing migration": {migration: fails, outcome: failed, exit: 3, message: "the mode is old", mode: "old", proxySaw: "carrying traffic, told to quit"},
		"bad flag":          {migration: succeeds, flag: "--bogus", outcome: failed, exit: 4, message: "--bogus", mode: "old", proxySaw: "told to quit"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSpace(t)
			outcome, pod := s.ended(s.startJob(test.migration, func(template object.Object) {
				s.inject(template, test.native)
				if ours := objects(template.List("spec", "containers"))[0]; test.flag != "" {
					ours["args"] = append(ours.List("args"), test.flag)
				}
			}))
			end := terminated(pod)
			if outcome != test.outcome || end["exitCode"] != test.exit {
				t.Errorf("the Job is %q after exit %v, want %q after %d", outcome, end["exitCode"], test.outcome, test.exit)
			}
			s.wantText("the termination message", end.Text("message"), test.message)
			s.want("the mode", s.get("configmap", "settings").Text("data", "mode"), `"`+test.mode+`"`)
			var saw []string
			for line := range strings.Lines(s.kubectl("logs", pod.Name(), "--container=istio-proxy")) {
				saw = append(saw, strings.Join(strings.Fields(line)[2:], " ")) // after the date and the time
			}
			s.want("the proxy's log", strings.Join(saw, ", "), `"`+test.proxySaw+`"`)
		})
	}
}

func TestADeletedPodLetsGoOfTheLockAndItsSuccessorFinishes(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	job := s.startJob(hangs, func(template object.Object) {
		// It keeps the pod, and so its termination message, after the deletion.
		template.Map("metadata")["finalizers"] = []any{"example.com/keep"}
	})
	t.Cleanup(func() {
		for _, pod := range s.list("pods") {
			s.kubectl("patch", "pod", pod.Name(), "--type=merge", `--patch={"metadata":{"finalizers":null}}`)
		}
	})
	holder := func() string { return s.kubectl("get", "leases", "--output=jsonpath={.items[*].spec.holderIdentity}") }
	s.eventually("the lock", func() bool { return holder() != "" })
	first, pod := holder(), s.list("pods")[0].Name()

	s.kubectl("delete", "pod", pod, "--wait=false")
	s.eventually("the pod's end", func() bool { return terminated(s.get("pod", pod)) != nil })
	end := terminated(s.get("pod", pod))
	s.want("the exit code", end["exitCode"], "1")
	s.wantText("the termination message", end.Text("message"), "signal")
	if holder() == first {
		t.Errorf("%s still holds the lock", first)
	}

	s.kubectl("patch", "configmap", "settings", `--patch={"data":{"mode":"new"}}`)
	s.kubectl("wait", "--for=condition=Complete", "job/"+job, "--timeout=3m")
}
