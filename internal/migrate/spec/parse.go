package spec

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/migrate/jq"
	"github.com/upgrade/upgrade/pkg/report"
)

const (
	maxSteps       = 1000
	maxParams      = 1000
	maxRetryDenied = 100
	maxWarnings    = 100
)

// parsed is a file's tree and its compiled expressions. It does not change once the file is loaded.
type parsed struct {
	content  string
	root     *node
	funcs    map[string]jq.Func
	programs map[programKey]*jq.Program
}

type programKey struct {
	text string
	use  jq.Use
}

// builder decodes a migration: once when it is loaded, and again with each set of params.
type builder struct {
	decoder
	*parsed
	declared map[string]*string
	// params is nil while loading.
	params   map[string]string
	warnings []report.Finding
	defs     jq.Defs
	// reads and called are those of the step at hand.
	reads  []jq.Read
	called []string
}

// parse fills in a migration that has its File and Source.
func (m *Migration) parse(opts Options) []error {
	content, root, err := parseFile(m.File, m.Source)
	if err != nil {
		return []error{err}
	}
	m.parsed = &parsed{content, root, opts.Funcs, map[programKey]*jq.Program{}}
	return m.decode()
}

func (m *Migration) decode() []error {
	b := &builder{decoder: decoder{file: m.File}, parsed: m.parsed, params: m.Params}
	switch line := b.root.Line; {
	case b.root.Get("cases") != nil && b.root.Get("steps") == nil:
		b.failf(line, "this holds test cases, so its name must end in .test.yaml, as in 0007_replicas.test.yaml")
	case b.root.Get("apiVersion") != nil && b.root.Get("kind") != nil:
		b.failf(line, "this is a Kubernetes object, not a migration; move it out of the folder, or name it in a test's given or want")
	}
	top := b.record(entry{Key: "a migration", Line: b.root.Line, Value: b.root}, migrationKeys)
	m.Declared = b.declare(top.optional("params"))
	b.declared = m.Declared
	m.Description, _ = b.text(top.optional("description"))
	m.Phase = Phase(b.choice(top.optional("phase"), phases))
	m.Undo = b.boolean(top.optional("undo"))
	b.define(top.optional("defs"))
	steps := b.nonEmptyList(top.required("steps"), "a step")
	if len(steps) > maxSteps {
		b.failf(steps[maxSteps].Line, "a migration may have at most %d steps; split it", maxSteps)
	}
	if b.failed {
		return b.errs
	}
	m.Steps = nil
	for _, listed := range steps {
		b.nextSection()
		for _, e := range b.forEachKind(listed) {
			step := b.step(e)
			if m.Undo {
				b.checkUndo(e.Line, step)
			}
			m.Steps = append(m.Steps, step)
		}
		if len(m.Steps) > maxSteps {
			b.failf(listed.Line, "a migration may have at most %d steps, and a step counts once for each kind; split it", maxSteps)
			break
		}
	}
	m.Warnings = b.warnings
	return b.errs
}

func (b *builder) checkUndo(line int, step Step) {
	isCore := func(apiVersion string) bool { return object.Group(apiVersion) == object.Secret.Group }
	var what string
	switch {
	case step.Verb == VerbStorage:
		what = "storage, which `upgrade apply` takes back"
	case step.HelmReleases:
		b.failf(line, "undo: true cannot go with helmReleases, as the journal would hold the values of those releases; the way back is a migration that moves back, with helmReleases too")
	case step.Delete != nil && step.Delete.WithContents:
		what = "withContents, as the journal would not hold those"
	case step.Verb == VerbWait || step.Verb == VerbAssert || step.Verb == VerbCreate:
	case step.Match.Kind == object.Secret.Kind && slices.ContainsFunc(step.Match.APIVersions, isCore):
		what = map[bool]string{true: "an ", false: "a "}[step.Verb == VerbEdit] + string(step.Verb) + " of Secrets, as the journal would hold their values"
	case step.Move != nil && step.Move.To.Kind == object.Secret.Kind && isCore(step.Move.To.APIVersion):
		what = "a move to Secrets, as the journal would hold their values"
	}
	if what != "" {
		b.failf(line, "undo: true cannot go with %s; move this step to a migration of its own", what)
	}
}

// digest is the short hash that ledgers store. Neither it nor the JSON under it may ever change.
func digest[T any](value T) string {
	sum := sha256.Sum256(object.JSON(value))
	return hex.EncodeToString(sum[:8])
}

func (b *builder) step(e entry) Step {
	r := b.record(e, stepKeys)
	verb := r.one("verb", verbKeys)
	step := Step{Position: b.position(e.Line), Name: b.checked(r.optional("name"), checkStepName), Verb: Verb(verb.Key)}
	b.reads, b.called = nil, nil
	if step.Verb != VerbStorage {
		step.Match = b.match(r.required("match"))
	} else if match := r.optional("match"); match.Value != nil {
		b.failf(match.Line, "storage takes no match: it covers every object of its crd")
	}
	b.verb(&step, verb)
	if verb.Value != nil {
		for _, leaf := range object.Leaves(nil, verb.Value.Value()) {
			if text, isText := leaf.Value.(string); isText && (len(leaf.Path) == 0 || leaf.Path[0].Key != "message") {
				step.texts = append(step.texts, text)
			}
			if len(leaf.Path) > 0 && leaf.Path[len(leaf.Path)-1].Key == "blockOwnerDeletion" {
				step.texts = append(step.texts, "blockOwnerDeletion")
			}
		}
	}

	beside := func(key string, verbs ...string) entry {
		option := r.optional(key)
		if option.Value != nil && !slices.Contains(verbs, verb.Key) {
			b.failf(option.Line, "%s does not go with %s, only with %s", key, verb.Key, strings.Join(verbs, ", "))
		}
		return option
	}
	rewriting := []string{"edit", "move", "recreate", "storage"}
	for _, item := range b.list(beside("ignore", append(rewriting, "create")...), "a path in ignore") {
		step.Ignore = append(step.Ignore, b.pattern(item))
	}
	step.Accept = b.accepted(beside("accept", rewriting...))
	step.Unverified = b.boolean(beside("unverified", rewriting...))
	step.RetryDenied = b.integer(beside("retryDenied", append(rewriting, "create", "delete")...), maxRetryDenied)
	step.Reads, step.texts = b.reads, append(step.texts, b.called...)
	step.Hash = hashOf(e.Value, b.called)
	return step
}

// hashOf returns the Hash of a step that calls some defs.
func hashOf(step *node, defs []string) string {
	content, _ := step.Value().(map[string]any)
	delete(content, "name")
	if len(defs) > 0 {
		content["defs"] = slices.Compact(slices.Sorted(slices.Values(defs)))
	}
	return digest(content)
}

func checkStepName(text string) error {
	const most = 100
	if strings.TrimSpace(text) == "" || strings.Contains(text, "\n") || len(text) > most {
		return fmt.Errorf("it must be one line of 1 to %d bytes; a longer text belongs in a comment", most)
	}
	return nil
}
