package edit

import (
	"encoding/base64"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
)

const (
	// hiddenValue can be a name or a key. hiddenPIN is too short to be searched for in messages,
	// so only leaving values out keeps it from them.
	hiddenValue = "swordfish-value"
	hiddenPIN   = "Q#7z"

	secretMatch  = "  - match: {apiVersion: v1, kind: Secret, namespace: $NAMESPACE, name: db}\n"
	secretLookup = `(lookup("v1"; "Secret"; "$NAMESPACE"; "db").data | map_values(@base64d))`
)

func withHiddenSecret(t *testing.T) (*testenv.Env, *testenv.Widgets) {
	t.Helper()
	env, w := kit.WithWidgets(t, 1)
	env.Create(testenv.Ref("v1", "Secret", w.Namespace, "db").With(object.Keys("stringData"), map[string]any{"pass": hiddenValue, "pin": hiddenPIN}).
		With(object.Keys("metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"), `{"stringData":{"pin":"`+hiddenPIN+`"}}`))
	return env, w
}

// echoingAdmission denies a write of an object with the label deny, and quotes it whole, as careless webhooks do.
func echoingAdmission(a testenv.Admission) error {
	if a.Object.Labels()["deny"] == "" {
		return nil
	}
	return errors.New("no: " + string(object.JSON(a.Object)) + string(object.JSON(a.Old)))
}

// wantNothingLeaked searches all that some commands printed, and all that they stored outside Secrets.
// The termination message is the text of the Event, cut later, and is made of the report alone.
func wantNothingLeaked(t *testing.T, env *testenv.Env, set *testenv.Set, results ...testenv.Result) {
	t.Helper()
	texts := []string{string(object.JSON(env.List("v1", "ConfigMap", set.Namespace))), string(object.JSON(env.List("v1", "Event", set.Namespace)))}
	for _, result := range results {
		texts = append(texts, result.Output())
	}
	for _, text := range texts {
		for _, value := range []string{hiddenValue, hiddenPIN} {
			if strings.Contains(text, value) || strings.Contains(text, base64.RawStdEncoding.EncodeToString([]byte(value))) {
				t.Errorf("%s is in %.3000s", value, text)
			}
		}
	}
}

func TestNoErrorHoldsASecretsValue(t *testing.T) {
	t.Parallel()
	onSecret := func(verb string) string { return secretMatch + "    " + verb + "\n" }
	jq := func(program string) string { return onSecret("edit: [{jq: '" + program + "'}]") }
	copying := func(program string) string { return kit.EditStep("jq: '" + secretLookup + " as $s | " + program + "'") }
	creating := func(kind, rest string) string {
		return kit.MatchWidgets + "    create:\n      kinds: [{apiVersion: v1, kind: " + kind + "}]\n      jq: '" + secretLookup +
			` as $s | {apiVersion: "v1", kind: "` + kind + `", metadata: {name: "made", namespace: "$NAMESPACE"}} * ` + rest + "'\n"
	}
	const deny = `.metadata.labels.deny = "yes"`
	for group, cases := range map[string]map[string]struct{ steps, says string }{
		"expressions": {
			"jq's own error":      {jq(".data.x = (.data.pin | @base64d | tonumber)"), "withheld"},
			"error()":             {jq("error(tojson)"), "withheld"},
			"no object":           {jq(".data.pin | @base64d"), "object"},
			"not settling":        {jq(`.data.pin += "YQ=="`), "settle"},
			"a key, not settling": {jq(`.metadata.annotations[.data.pass | @base64d] += "x"`), "settle"},
			"a new name":          {jq(".metadata.name = (.data.pin | @base64d)"), "name"},
			"a new apiVersion":    {jq(".apiVersion = (.data.pin | @base64d)"), "Secret"},
			"a rename conflict":   {onSecret("edit: [{rename: {from: .data.pin, to: .data.pass}}]"), "holds another value"},
			"a scalar parent":     {onSecret("edit: [{set: {path: .data.pin.x, value: a}}]"), ".data.pin"},
			"no path":             {onSecret("edit: [{remove: .data.pin | @base64d}]"), "withheld"},
			"no boolean":          {onSecret("assert: {that: .data.pin | @base64d}"), "Secret"},
			"an assertion":        {onSecret(`assert: {that: .data.pin == ""}`), "assertion failed"},
			"fromyaml":            {jq(`.data.x = ("a: [" + (.data.pin | @base64d) + ": : " | fromyaml)`), "withheld"},
		},
		"the server": {
			"validation":       {jq(".metadata.labels.a = (.data.pin | @base64d)"), "metadata.labels"},
			"an invalid key":   {jq(`.data[(.data.pass | @base64d) + "!"] = "YQ=="`), "data"},
			"decoding":         {jq(`.data.x = (.data.pin | @base64d)`), "Secret"},
			"strict decoding":  {jq(".typo = .data"), "Secret"},
			"too large":        {jq(`.data.x = "YWFh" * 500000`), "too large"},
			"admission":        {jq(deny), "denied"},
			"recreate":         {onSecret("recreate: {edit: [{jq: '" + deny + "'}]}"), "denied"},
			"recreate invalid": {onSecret(`recreate: {edit: [{set: {path: .type, value: kubernetes.io/tls}}]}`), "tls.crt"},
		},
		"copies": {
			"a wrong type":         {copying(".spec.size = $s.pin"), "spec.size"},
			"a pruned key":         {copying(".spec[$s.pass] = $s.pin"), "would drop"},
			"admission":            {copying(".spec.note = $s.pin | " + deny), "denied"},
			"a later step":         {copying(".spec.color = $s.pin") + kit.EditStep("jq: '"+deny+"'"), "denied"},
			"a later step's error": {copying(".spec.colour = $s.pin") + kit.EditStep("jq: error(.spec.colour)"), "withheld"},
			"a lookup by value":    {copying(`.spec.note = lookup("v1"; "ConfigMap"; $s.pin; $s.pass + "/").data.a`), "Widget"},
			"a selector":           {copying(`.spec.note = list("v1"; "ConfigMap"; ""; $s.pin)[0].data.a`), "withheld"},
		},
		"creates": {
			"admission":       {creating("Secret", `{stringData: $s, metadata: {labels: {deny: "yes"}}}`), "denied"},
			"one that exists": {creating("Secret", `{stringData: {pass: $s.pin}, metadata: {name: "db"}}`), "differs in .data.pass"},
			"a name":          {creating("ConfigMap", `{metadata: {name: ($s.pass + "_")}}`), "metadata.name"},
			"a short name":    {creating("ConfigMap", `{metadata: {name: $s.pin}}`), "creating (hidden)"},
			"a namespace":     {creating("ConfigMap", `{metadata: {namespace: $s.pass}}`), "creating ConfigMap"},
			"a kind":          {creating("ConfigMap", `{kind: $s.pass}`), "does not list"},
		},
	} {
		t.Run(group, func(t *testing.T) {
			env, w := withHiddenSecret(t)
			env.Validate(w.Rule(), echoingAdmission)
			env.Validate(testenv.Rule{Resource: "secrets", Namespace: w.Namespace}, echoingAdmission)
			for name, test := range cases {
				t.Run(name, func(t *testing.T) {
					set := w.Set(map[string]string{"0001_a.yaml": "steps:\n" + test.steps})
					wantNothingLeaked(t, env, set,
						kit.RunAsText(env, set, "plan", "-v").Want(t, 3, test.says),
						set.Run("plan", "-v", "--dry-run-mode=client"),
						set.Run("run", "-v", "--log-format=json").Want(t, 3, test.says))
					if len(env.List("v1", "Event", set.Namespace)) != 1 {
						t.Error("the run left no Event to search")
					}
				})
			}
		})
	}
}

func TestAPlanShowsWhichKeysOfASecretChangeAndNoValue(t *testing.T) {
	env, w := withHiddenSecret(t)
	env.Patch(w.Ref("v1", "w-0000"), "spec: {note: inline-password}")
	set := w.Set(map[string]string{
		"0001_secret.yaml": "steps:\n" + secretMatch + "    edit: [{rename: {from: .data.pin, to: .data.code}}, {remove: .metadata.annotations}]\n" +
			secretMatch + "    recreate: {edit: [{jq: '.type = (.data.code | @base64d)'}]}\n" +
			kit.MatchWidgets + `    create:
      kinds: [{apiVersion: v1, kind: Secret}, {apiVersion: v1, kind: ConfigMap}]
      jq: |
        {apiVersion: "v1", kind: "Secret", metadata: (.metadata | {name, namespace}), stringData: {note: .spec.note}},
        (` + secretLookup + ` | {apiVersion: "v1", kind: "ConfigMap", metadata: {name: .pass, namespace: "$NAMESPACE", labels: {made: "yes"}}, data: {code, (.pass): "a"}})
`,
		// These touch no Secret, but the values that they remove are those of one.
		"0002_rest.yaml": kit.Editing("remove: .spec.note") + kit.MatchMadeConfigMaps + "    edit: [{remove: .data}]\n",
	})
	text := kit.RunAsText(env, set, "plan", "-v").Want(t, 0, "+ .data.code: (hidden)\n    - .data.pin: (hidden)\n", "- .spec.note: (hidden)", "removes .data.pin")
	wantNothingLeaked(t, env, set, text, set.Run("plan", "-v").Want(t, 0))
	if strings.Contains(text.Output(), "inline-password") {
		t.Errorf("the value that moves into a Secret is in %s", text)
	}
}

func TestNoLogOfARetryAndNoUndoHoldsASecretsValue(t *testing.T) {
	env, w := withHiddenSecret(t)
	set := w.Set(map[string]string{"0001_a.yaml": "undo: true\n" +
		kit.Editing("jq: '"+secretLookup+` as $s | .spec.note = $s.pin + (lookup("v1"; "ConfigMap"; "$NAMESPACE"; $s.pass).data.a // "")'`)})
	var lookups, writes atomic.Int32
	kit.Proxied(env, set).Hook(func(r testenv.Request) testenv.Action {
		if strings.HasSuffix(r.Path, hiddenValue) && lookups.Add(1) < 3 || kit.WritesWidget(r) && writes.Add(1) < 3 {
			return testenv.Action{Status: http.StatusInternalServerError, Message: r.Path + " " + string(r.Body)}
		}
		return testenv.Action{}
	})
	run := set.Run("run", "-v").Want(t, 0, "waiting")

	env.Patch(w.Ref("v1", "w-0000"), "metadata: {labels: {deny: 'yes'}}")
	env.Validate(w.Rule(), echoingAdmission)
	wantNothingLeaked(t, env, set, run, set.Run("undo", "1", "-v").Want(t, 3, "denied"), kit.RunAsText(env, set, "status").Want(t, 0))
}
