package replace

import (
	"context"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/migrate/spec"
)

// AdoptedBySelector maps each workload to the kind that it finds again, by its selector, once recreated.
var AdoptedBySelector = map[schema.GroupKind]spec.Kind{
	{Group: "apps", Kind: "StatefulSet"}: {APIVersion: "v1", Kind: "Pod"},
	{Group: "apps", Kind: "DaemonSet"}:   {APIVersion: "v1", Kind: "Pod"},
	{Group: "apps", Kind: "ReplicaSet"}:  {APIVersion: "v1", Kind: "Pod"},
	{Group: "apps", Kind: "Deployment"}:  {APIVersion: "apps/v1", Kind: "ReplicaSet"},
}

func (s Spec) warnOfRollout(before, next object.Object) {
	_, isWorkload := AdoptedBySelector[before.GroupKind()]
	rolls := isWorkload && before.Kind() != "ReplicaSet" && next.Text("spec", "updateStrategy", "type") != "OnDelete"
	if rolls && !s.moves() && !object.Equal(before.Map("spec", "template"), next.Map("spec", "template")) {
		s.Findings.Warn("pods-will-roll", before.String(), ".spec.template",
			"the edit changes the pod template, so the controller will replace the pods by its update strategy once it has adopted them")
	}
}

// selectorCheck knows, for each namespace, the pods or the active ReplicaSets of each workload.
type selectorCheck struct {
	owned memo[string, map[string][]object.Object]
}

// check refuses a selector that would not find a recreated workload's pods again.
func (c *selectorCheck) check(ctx context.Context, s Spec, before, next object.Object) error {
	kind, isWorkload := AdoptedBySelector[before.GroupKind()]
	if !isWorkload || s.moves() {
		return nil
	}
	var wanted metav1.LabelSelector
	if json.Unmarshal(object.JSON(next.Map("spec", "selector")), &wanted) != nil {
		return fault.Refusedf(".spec.selector is not a label selector. Correct the edit")
	}
	selector, err := metav1.LabelSelectorAsSelector(&wanted)
	if err != nil {
		return fault.Refusedf(".spec.selector is not valid: %w", err)
	}
	owned, err := c.owned.get(before.Namespace(), func() (map[string][]object.Object, error) {
		return s.index(ctx, kind.APIVersion, kind.Kind, before.Namespace(), func(obj object.Object) (workloads []string) {
			idle := obj.Terminating() || object.Equal(obj.Map("spec")["replicas"], int64(0))
			for _, owner := range obj.Owners() {
				if owner.Kind() == before.Kind() && !idle {
					workloads = append(workloads, owner.Text("name"))
				}
			}
			return workloads
		})
	})
	if err != nil {
		return fmt.Errorf("checking its new selector: %w", err)
	}
	for _, obj := range owned[before.Name()] {
		if !selector.Matches(labels.Set(obj.Labels())) {
			return fault.Refusedf("its new selector does not match %s, which would be left without an owner. "+
				"Label that in an earlier step", obj)
		}
	}
	return nil
}
