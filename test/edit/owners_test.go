package edit

import (
	"errors"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

func manifestOf(env *testenv.Env, w *testenv.Widgets, spec string) object.Object {
	return w.Ref("v1", "cart").With(object.Keys("spec"), env.Object(spec))
}

func TestAnEditedValueBelongsToWhoeverOwnedIt(t *testing.T) {
	env, w := kit.WithWidgets(t, 0)
	env.Apply("git", manifestOf(env, w, "{size: 1, colour: red}"))
	env.Apply("tuner", manifestOf(env, w, "{note: red}"))
	const reshape = `jq: 'if .spec.note then .spec.listeners = [{name: .spec.note, port: 80}] | del(.spec.note) end'`
	w.Set(map[string]string{"0001_a.yaml": kit.Editing(kit.RenameColour, reshape, "set: {path: .spec.paused, value: true}")}).Run("run").Want(t, 0)

	for _, step := range []struct{ manager, spec, want string }{
		{"git", "{size: 1, color: blue, paused: true}", `{"color":"blue","listeners":[{"name":"red","port":80}],"paused":true,"size":1}`},
		{"git", "{size: 1}", `{"listeners":[{"name":"red","port":80}],"size":1}`},
		{"tuner", "{quota: 1}", `{"quota":1,"size":1}`},
	} {
		env.Apply(step.manager, manifestOf(env, w, step.spec))
		kit.WantJSON(t, "the spec after "+step.spec, w.Stored()[0]["spec"], step.want)
	}
}

func TestClientSideApplyRemovesARenamedField(t *testing.T) {
	env, w := kit.WithWidgets(t, 0)
	env.ApplyClientSide(manifestOf(env, w, "{size: 1, colour: red}"))
	kit.Recolor(w).Run("run").Want(t, 0)
	env.ApplyClientSide(manifestOf(env, w, "{size: 1}"))
	kit.WantJSON(t, "the spec", w.Stored()[0]["spec"], `{"size":1}`)
}

func TestAHandoverThatIsRefusedIsNamedAndTheEditStands(t *testing.T) {
	env, w := kit.WithWidgets(t, 0)
	env.Apply("git", manifestOf(env, w, "{size: 1, colour: red}"))
	env.Validate(w.Rule(), func(a testenv.Admission) error {
		if a.Old.Text("spec", "color") != "" {
			return errors.New("it is frozen")
		}
		return nil
	})
	kit.Recolor(w).Run("run").Want(t, 0).WantFinding(t, report.Warning, "ownership-kept", "frozen")
	if owners := strings.Join(kit.OwnersOfSpec(w.Stored()[0], "color"), " "); owners != "upgrade" {
		t.Errorf("spec.color is owned by %q", owners)
	}
}
