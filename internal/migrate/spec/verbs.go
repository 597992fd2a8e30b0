package spec

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/migrate/jq"
	"github.com/upgrade/upgrade/internal/yamlfile/yaml12"
)

func (b *builder) match(e entry) Match {
	r := b.record(e, matchKeys)
	var match Match
	versions := []entry{r.required("apiVersion")}
	if value := versions[0].Value; value != nil && value.Kind == yaml12.List {
		versions = b.nonEmptyList(versions[0], "apiVersion")
	}
	listed := map[string]bool{}
	for _, item := range versions {
		version := b.checked(item, jq.CheckAPIVersion)
		if listed[version] {
			b.failf(item.Line, "apiVersion lists %s twice", version)
		}
		match.APIVersions, listed[version] = append(match.APIVersions, version), true
	}
	match.Kind = b.checked(r.required("kind"), jq.CheckKind)
	match.Namespace = b.checked(r.optional("namespace"), narrowing(CheckNamespace))
	match.Name = b.checked(r.optional("name"), narrowing(checkName))
	b.checked(r.optional("labelSelector"), narrowing(func(text string) (err error) {
		match.Labels, err = labels.Parse(text)
		return err
	}))
	match.Where = b.condition(r.optional("where"))
	match.Optional = b.boolean(r.optional("optional"))
	return match
}

// narrowing adds to a check that the text is not empty.
func narrowing(check func(string) error) func(string) error {
	return func(text string) error {
		if strings.TrimSpace(text) == "" {
			return errors.New("it is empty, which would widen the match to every object; give it a value, or leave the key out to match all")
		}
		return check(text)
	}
}

func checkName(text string) error {
	// Such a name is legal for a few kinds, and for the rest would match nothing in silence.
	if strings.TrimSpace(text) != text || strings.ContainsAny(text, "*\n") {
		return fmt.Errorf("%.100q must be one exact name, with no wildcard or white space round it; use where or labelSelector for many", text)
	}
	return jq.CheckName(text)
}

func (b *builder) kind(r record) Kind {
	return Kind{b.checked(r.required("apiVersion"), jq.CheckAPIVersion), b.checked(r.required("kind"), jq.CheckKind)}
}

func (b *builder) kinds(items []entry) []Kind {
	var kinds []Kind
	for _, item := range items {
		kinds = append(kinds, b.kind(b.record(item, kindKeys)))
	}
	return kinds
}

func (b *builder) verb(step *Step, e entry) {
	switch step.Verb {
	case VerbEdit:
		step.Edit = b.edit(e)
	case VerbCreate:
		r := b.record(e, createKeys)
		kinds, source := b.kinds(b.nonEmptyList(r.required("kinds"), "an item of kinds")), r.required("jq")
		generator := jq.NewGenerator(jq.Site{Key: "create", Line: source.Line}, b.program(source, jq.ForValues))
		step.Create = &Create{kinds, generator, b.boolean(r.optional("keepExisting"))}
	case VerbDelete:
		if e.Value.Kind == yaml12.Scalar {
			b.failf(e.Line, `delete must be a map; write "delete: {}" for the defaults`)
		}
		r := b.record(e, deleteKeys)
		step.Delete = &Delete{b.choice(r.optional("propagation"), propagations), b.boolean(r.optional("withContents"))}
	case VerbMove:
		r := b.record(e, moveKeys)
		step.Move, step.HelmReleases = b.move(r, step.Match), b.boolean(r.optional("helmReleases"))
		step.Edit = b.edit(r.optional("edit"))
	case VerbRecreate:
		step.Edit = b.edit(b.record(e, recreateKeys).required("edit"))
	case VerbWait:
		step.Wait = b.wait(e)
	case VerbAssert:
		step.Assert = b.assert(b.record(e, assertKeys))
	case VerbStorage:
		r := b.record(e, storageKeys)
		step.Storage, step.HelmReleases = b.storage(r), b.boolean(r.optional("helmReleases"))
	}
}

func (b *builder) move(r record, match Match) *Move {
	move := &Move{b.kind(r), b.kinds(b.list(r.optional("children"), "an item of children"))}
	for _, from := range match.APIVersions {
		// A param may stand for a whole apiVersion, whose group only Bind will know.
		known := b.params != nil || !strings.Contains(from+move.To.APIVersion, "${")
		if known && match.Kind == move.To.Kind && object.Group(from) == object.Group(move.To.APIVersion) {
			b.failf(r.Line, "move must go to another group or kind: %s %s and %s are versions of the same objects. Use storage or edit",
				match.Kind, from, move.To.APIVersion)
		}
	}
	return move
}

func (b *builder) wait(e entry) *Wait {
	if e.Value.Kind == yaml12.Map {
		return &Wait{Until: b.condition(b.record(e, waitKeys).required("until"))}
	}
	if !slices.Contains(waits, e.Value.Text) {
		b.failf(e.Line, "wait must be ready, gone or {until: CONDITION}, and is %s", describe(e.Value))
	}
	return &Wait{Ready: e.Value.Text == "ready", Gone: e.Value.Text == "gone"}
}

func (b *builder) assert(r record) *Assert {
	that := r.required("that")
	assert := &Assert{That: b.condition(that)}
	if assert.Message, _ = b.text(r.optional("message")); assert.Message == "" && that.Value != nil {
		assert.Message = "expected " + strings.Join(strings.Fields(that.Value.Text), " ")
	}
	return assert
}

func (b *builder) storage(r record) *Storage {
	return &Storage{
		CRD:       b.checked(r.required("crd"), checkCRD),
		Version:   b.checked(r.optional("version"), CheckStorageVersion),
		Renamed:   b.renamed(r.optional("renamed")),
		Children:  b.kinds(b.list(r.optional("children"), "an item of children")),
		ViaStatus: b.choice(r.optional("via"), Vias) == "status",
		Force:     b.boolean(r.optional("force")),
		Optional:  b.boolean(r.optional("optional")),
	}
}

func (b *builder) renamed(e entry) []object.Rename {
	var renames []object.Rename
	for _, field := range b.mapping(e) {
		from := b.plainPath(entry{Key: "renamed", Line: field.Line, Value: &node{Text: field.Key, Scalar: field.Key}})
		to := b.plainPath(entry{Key: "renamed", Line: field.Line, Value: field.Value})
		rename := object.Rename{From: from, To: to}
		if err := rename.Check(); err != nil && from != nil && to != nil {
			b.failf(field.Line, "renamed: %v", err)
		}
		renames = append(renames, rename)
	}
	// The order of keys is not in the step's hash, so nothing may depend on it.
	slices.SortFunc(renames, func(a, b object.Rename) int { return strings.Compare(a.From.String(), b.From.String()) })
	return renames
}

func (b *builder) plainPath(e entry) (parsed object.Path) {
	b.checked(e, func(text string) (err error) {
		parsed, err = object.ParsePath(text)
		return err
	})
	return parsed
}
