package faults

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
)

func TestUnderATightPriorityLevelTheRunFinishesAndKeepsItsLock(t *testing.T) {
	const count = 300
	env, w := kit.WithWidgets(t, count)
	user := env.User(testenv.Allow("", "*", "*", "*"))
	// One share of the server's seats, with no queue and nothing to borrow: whatever does not fit gets 429.
	level, version := testenv.Unique("tight"), "v1"
	if _, err := env.Do(t.Context(), http.MethodGet, "/apis/flowcontrol.apiserver.k8s.io/v1", "", nil); err != nil {
		version = "v1beta2"
	}
	env.CreateYAML(fmt.Sprintf(`
apiVersion: flowcontrol.apiserver.k8s.io/%[3]s
kind: PriorityLevelConfiguration
metadata: {name: %[1]s}
spec:
  type: Limited
  limited: {nominalConcurrencyShares: 1, assuredConcurrencyShares: 1, borrowingLimitPercent: 0, limitResponse: {type: Reject}}
---
apiVersion: flowcontrol.apiserver.k8s.io/%[3]s
kind: FlowSchema
metadata: {name: %[1]s}
spec:
  matchingPrecedence: 50
  priorityLevelConfiguration: {name: %[1]s}
  rules:
    - subjects: [{kind: User, user: {name: %[2]s}}]
      resourceRules: [{verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}]
`, level, user.Name, version))
	metrics := func() string {
		text, err := env.Do(t.Context(), http.MethodGet, "/metrics", "", nil)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	env.Eventually("the priority level", func() error {
		if !strings.Contains(metrics(), `priority_level="`+level+`"`) {
			return fmt.Errorf("the server does not know %s", level)
		}
		return nil
	})

	set := kit.Recolor(w)
	set.Kubeconfig = user.Kubeconfig
	result := set.Run("run").Want(t, 0).WantCounts(t, 1, count, count, 0)
	w.WantSpec(count, "color", "red")
	if strings.Contains(result.Stderr, "lost the lock") {
		t.Errorf("the lock did not survive: %s", result)
	}
	rejected := regexp.MustCompile(`flowcontrol_rejected_requests_total\{.*priority_level="` + level + `".*\} (\d+)`).FindStringSubmatch(metrics())
	if rejected == nil {
		t.Fatal("the server rejected nothing, so the level was not tight")
	}
	t.Logf("the server rejected %s requests", rejected[1])
}
