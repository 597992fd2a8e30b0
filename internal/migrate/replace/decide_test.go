package replace

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/testenv/literal"
)

func TestWhetherAQuotaLetsAnObjectBack(t *testing.T) {
	cpu := func(amount string) kube.Amounts { return kube.Amounts{"cpu": resource.MustParse(amount)} }
	for _, c := range []struct{ used, hard, wanted, freed, over string }{
		{"4", "4", "1", "1", ""}, {"4", "2", "1", "1", "cpu"}, {"4", "4", "1500m", "1", "cpu"}, {"4", "3", "1", "2", ""}, {"0", "0", "1", "0", "cpu"},
	} {
		if got := overLimit(kube.Quota{Used: cpu(c.used), Hard: cpu(c.hard)}, cpu(c.wanted), cpu(c.freed)); got != c.over {
			t.Errorf("%+v: over in %q", c, got)
		}
	}
}

func TestObjectsThatGrowShareWhatAQuotaHasLeft(t *testing.T) {
	cpu := func(amount string) kube.Amounts { return kube.Amounts{"cpu": resource.MustParse(amount)} }
	b := budget{quotas: []quota{{Quota: kube.Quota{Used: cpu("4"), Hard: cpu("6")}}}, claims: map[string]claim{}}
	for _, c := range []struct {
		name, wanted string
		fits         bool
	}{{"a", "2", true}, {"a", "2", true}, {"b", "3", false}, {"c", "2", true}, {"d", "2", false}, {"e", "1", true}} {
		if err := b.reserve(c.name, claim{wanted: cpu(c.wanted), freed: cpu("1")}); (err == nil) != c.fits {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestAClaimHasWhatTheServerAddsToAPod(t *testing.T) {
	pod := func(requests string) object.Object {
		return literal.FromYAML(t, object.Decode, "{apiVersion: v1, kind: Pod, spec: {containers: [resources: {requests: {"+requests+"}}]}}")
	}
	shown := preview{stored: pod("cpu: 3"), requested: kube.Amounts{"memory": resource.MustParse("1Gi")}}
	c := claimOf(kube.Resource{APIVersion: "v1", Kind: "Pod", Plural: "pods"}, pod("cpu: 1"), shown)
	if got, want := string(object.JSON(growth(c.wanted, c.freed))), `{"cpu":"2","memory":"1Gi","requests.cpu":"2"}`; got != want {
		t.Errorf("it grows by %s, want %s", got, want)
	}
}

func TestWhichObjectsAQuotaCounts(t *testing.T) {
	const high = "scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: %s, values: [high]}]}"
	for _, c := range []struct {
		scopes, kind, spec string
		want               bool
	}{
		{"", "ConfigMap", "", true},
		{fmt.Sprintf(high, "NotIn"), "ConfigMap", "", false},
		{fmt.Sprintf(high, "NotIn"), "Pod", "", true},
		{fmt.Sprintf(high, "In"), "Pod", "priorityClassName: high", true},
		{fmt.Sprintf(high, "In"), "Pod", "priorityClassName: low", false},
		{"scopes: [Terminating]", "Pod", "", false},
		{"scopes: [Terminating, BestEffort]", "Pod", "activeDeadlineSeconds: 1", true},
		{"scopes: [NotTerminating, NotBestEffort]", "Pod", "containers: [resources: {limits: {cpu: 1}}]", true},
		{"scopes: [CrossNamespacePodAffinity]", "Pod", "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [namespaces: []]}}", false},
		{"scopes: [CrossNamespacePodAffinity]", "Pod", "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [namespaceSelector: {}]}}", true},
		{"scopes: [VolumeAttributesClass]", "PersistentVolumeClaim", "volumeAttributesClassName: a", true},
	} {
		var s scopes
		if err := yaml.Unmarshal([]byte("{"+c.scopes+"}"), &s); err != nil {
			t.Fatal(err)
		}
		obj := literal.FromYAML(t, object.Decode, fmt.Sprintf("{apiVersion: v1, kind: %s, spec: {%s}}", c.kind, c.spec))
		if got := s.counts(scopesOf(obj)); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}

func TestWhatAnObjectTakesOfAQuota(t *testing.T) {
	const pod = "spec: {containers: [{resources: {requests: {cpu: 1}}}, {resources: {requests: {cpu: 500m}, limits: {memory: 1Gi}}}]}"
	for _, c := range []struct{ kind, text, want string }{
		{"ConfigMap", "", "configmaps=1 count/configmaps=1"},
		{"Pod", pod + ", status: {phase: Failed}", "count/pods=1 cpu=1500m limits.memory=1Gi pods=1 requests.cpu=1500m"},
		{"Pod", pod + ", status: {phase: Failed}, metadata: {uid: a}", "count/pods=1"},
		{"Service", "spec: {ports: [{port: 1}]}", "count/services=1 services=1"},
		{"Service", "spec: {type: NodePort, ports: [{port: 1}, {port: 2}]}", "count/services=1 services=1 services.nodeports=2"},
		{"Service", "spec: {type: LoadBalancer, allocateLoadBalancerNodePorts: false, ports: [{port: 1}, {nodePort: 30000}]}",
			"count/services=1 services=1 services.loadbalancers=1 services.nodeports=1"},
		{"PersistentVolumeClaim", "spec: {storageClassName: a, resources: {requests: {storage: 2Gi}}}",
			"a.storageclass.storage.k8s.io/persistentvolumeclaims=1 a.storageclass.storage.k8s.io/requests.storage=2Gi " +
				"count/persistentvolumeclaims=1 persistentvolumeclaims=1 requests.storage=2Gi"},
	} {
		r := kube.Resource{APIVersion: "v1", Kind: c.kind, Plural: strings.ToLower(c.kind) + "s"}
		amounts := usage(r, literal.FromYAML(t, object.Decode, "{"+c.text+"}"))
		var got []string
		for _, name := range slices.Sorted(maps.Keys(amounts)) {
			amount := amounts[name]
			got = append(got, name+"="+amount.String())
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s {%s}: got %v, want %s", c.kind, c.text, got, c.want)
		}
	}
}

func TestOnlyAJobsGeneratedLabelsMayComeBack(t *testing.T) {
	job := func(text string) object.Object {
		return literal.FromYAML(t, object.Decode, "{apiVersion: batch/v1, kind: Job, "+text+"}")
	}
	original := job("metadata: {labels: {team: a, job-name: j, batch.kubernetes.io/controller-uid: u}}")
	for next, want := range map[string]string{"metadata: {labels: {}}": `{"labels":{"team":"a"}}`, "metadata: {}": "{}"} {
		if got := object.JSON(withoutGenerated(original, job(next))["metadata"]); string(got) != want {
			t.Errorf("%s: got %s, want %s", next, got, want)
		}
	}
}

func TestWhatMayGoAlongWithAnObject(t *testing.T) {
	for text, want := range map[string]string{
		"kind: PersistentVolumeClaim": "volume's data",
		"kind: Node":                  "pods",
		"kind: Pod, spec: {nodeName: a, volumes: [{emptyDir: {}}]}":      "emptyDir",
		"kind: Pod, spec: {volumes: [{emptyDir: {}}]}":                   "",
		"kind: Service, status: {loadBalancer: {ingress: [{ip: a}]}}":    "load balancer",
		"kind: Service, spec: {type: LoadBalancer}":                      "",
		"kind: Node, apiVersion: example.com/v1, spec: {nodeName: ours}": "",
	} {
		got := riskOfDeleting(literal.FromYAML(t, object.Decode, "{"+text+"}"))
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestTheOldStatusJoinsWhatTheNewControllerWrote(t *testing.T) {
	const written = "metadata: {managedFields: [{subresource: status}]}, "
	for _, c := range []struct{ source, target, want, overruled string }{
		{"{id: a}", "status: {phase: Default}", "{id: a}", "[]"},
		{"{id: a}", written + "status: {id: b, up: true}", "{id: a, up: true}", "[.status.id]"},
		{"{observedGeneration: 7}", written + "status: {observedGeneration: 1}", "{observedGeneration: 1}", "[]"},
		{"{conditions: [{type: Ready, reason: Old}, {type: Full}]}", written + "status: {conditions: [{type: Ready, status: 'False'}]}",
			"{conditions: [{type: Ready, status: 'False'}, {type: Full}]}", "[]"},
	} {
		parse := func(text string) object.Object { return literal.FromYAML(t, object.Decode, "{"+text+"}") }
		got, overruled := withStatusOf(parse("status: "+c.source), parse(c.target), func(object.Path) object.ListType { return object.ListType{} })
		if !object.Equal(got["status"], parse("status: " + c.want)["status"]) || fmt.Sprint(overruled) != c.overruled {
			t.Errorf("%+v: got %s, overruling %v", c, object.JSON(got), overruled)
		}
	}
}
