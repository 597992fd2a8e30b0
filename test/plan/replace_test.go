package plan

import (
	"errors"
	"testing"

	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
)

func TestAPlanAsksWhetherAnObjectThatAnEarlierStepChangesMayBeDeleted(t *testing.T) {
	env, w := kit.WithWidgets(t, 0)
	env.CreateYAML(w.Expand("{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: $NAMESPACE, labels: {made: x}}}"))
	env.Validate(testenv.Rule{Resource: "configmaps", Namespace: w.Namespace}, func(a testenv.Admission) error {
		if a.Operation == "DELETE" {
			return errors.New("protected")
		}
		return nil
	})
	set := w.Set(map[string]string{"0001_a.yaml": "steps:\n" +
		kit.MatchMadeConfigMaps + "    edit: [{set: {path: .data.a, value: b}}]\n" +
		kit.MatchMadeConfigMaps + "    recreate:\n      edit: [{set: {path: .data.a, value: c}}]\n"})
	set.Run("plan").Want(t, 3, "protected")
	set.Run("run").Want(t, 3, "protected")
}
