package replace

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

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
