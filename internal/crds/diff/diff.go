// Package diff finds what changes between two releases of a CRD, and drafts a migration for that. It is pure.
package diff

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
)

// Code names a kind of change. It is the code of its finding.
type Code string

// The codes.
const (
	CRDAdded           Code = "crd-added"
	CRDRemoved         Code = "crd-removed"
	ScopeChanged       Code = "scope-changed"
	NameChanged        Code = "name-changed"
	VersionAdded       Code = "version-added"
	VersionRemoved     Code = "version-removed"
	StorageChanged     Code = "storage-version-changed"
	ConversionChanged  Code = "conversion-changed"
	SubresourceChanged Code = "subresource-changed"
	SelectableRemoved  Code = "selectable-field-removed"
	FieldRemoved       Code = "field-removed"
	FieldRequired      Code = "field-required"
	FieldNarrowed      Code = "field-narrowed"
	FieldRetyped       Code = "field-retyped"
	RuleChanged        Code = "rule-changed"
	DefaultChanged     Code = "default-changed"
	MergeTypeChanged   Code = "merge-type-changed"
)

// Impact says what a change does to objects and clients that worked before it.
type Impact int

// The impacts, the least first.
const (
	Harmless Impact = iota
	// Doubtful: it may break some, or only those of the operator, which is upgraded along with its CRD.
	Doubtful
	Breaking
)

// Change is one difference between two releases of a CRD.
type Change struct {
	Code   Code
	Impact Impact
	// Version is that of the old release. To is the new one's, and differs where objects are stored anew with no webhook.
	// Both are empty for a change of the whole CRD.
	Version, To string
	// Path is nil outside the schema.
	Path   object.Path
	Detail string

	// holds is a jq condition on a value at Path, which is true if the change spares that value. "" spares none.
	holds string
	// renamedTo is set for a removed field that has most likely only got another name.
	renamedTo object.Path
}

// Pair is one CRD in two releases. Either is nil where its release lacks the CRD.
type Pair struct{ Old, New *crd.Definition }

// Name is that of the CRD.
func (p Pair) Name() string { return cmp.Or(p.Old, p.New).Name }

// Pairs lays two releases side by side, in order of name.
func Pairs(old, next []*crd.Definition) (pairs []Pair) {
	for _, def := range old {
		pairs = append(pairs, Pair{Old: def})
	}
	for _, def := range next {
		if i := slices.IndexFunc(pairs, func(p Pair) bool { return p.Name() == def.Name }); i >= 0 {
			pairs[i].New = def
		} else {
			pairs = append(pairs, Pair{New: def})
		}
	}
	slices.SortFunc(pairs, func(a, b Pair) int { return cmp.Compare(a.Name(), b.Name()) })
	return pairs
}

type changes []Change

func (c *changes) addf(code Code, impact Impact, version, format string, args ...any) {
	*c = append(*c, Change{Code: code, Impact: impact, Version: version, To: version, Detail: fmt.Sprintf(format, args...)})
}

// Changes lists the differences that matter to objects and clients. Descriptions, columns and what is only widened do not.
func (p Pair) Changes() []Change {
	var found changes
	switch {
	case p.Old == nil:
		found.addf(CRDAdded, Harmless, "", "it is new")
	case p.New == nil:
		found.addf(CRDRemoved, Breaking, "", "it is removed")
	default:
		found.compareNames(p.Old.Spec, p.New.Spec)
		found.compareVersions(p.Old, p.New)
	}
	return found
}

func (c *changes) compareNames(old, next apiextensionsv1.CustomResourceDefinitionSpec) {
	if old.Scope != next.Scope {
		c.addf(ScopeChanged, Breaking, "", "the scope changes from %s to %s", old.Scope, next.Scope)
	}
	apiextensionsv1.SetDefaults_CustomResourceDefinitionSpec(bare(&old))
	apiextensionsv1.SetDefaults_CustomResourceDefinitionSpec(bare(&next))
	before, after := old.Names, next.Names
	if before.Kind != after.Kind {
		c.addf(NameChanged, Breaking, "", "the kind changes from %s to %s", before.Kind, after.Kind)
	} else if before.ListKind != after.ListKind {
		c.addf(NameChanged, Breaking, "", "the list's kind changes from %s to %s", before.ListKind, after.ListKind)
	}
	for _, name := range slices.Concat([]string{before.Singular}, before.ShortNames, before.Categories) {
		if !slices.Contains(slices.Concat([]string{after.Singular}, after.ShortNames, after.Categories), name) {
			c.addf(NameChanged, Doubtful, "", "`kubectl get %s` no longer finds it", name)
		}
	}
}

// bare takes out of a copy of a spec what it shares with the original, and what defaults would change.
func bare(spec *apiextensionsv1.CustomResourceDefinitionSpec) *apiextensionsv1.CustomResourceDefinitionSpec {
	spec.Conversion = nil
	return spec
}

func (c *changes) compareVersions(old, next *crd.Definition) {
	for _, before := range old.Spec.Versions {
		name := before.Name
		switch after := next.Version(name); {
		case after == nil && before.Storage:
			c.addf(VersionRemoved, Breaking, name, "it is removed while it is the storage version, which takes a release in between that has both")
		case after == nil && before.Served:
			c.addf(VersionRemoved, Breaking, name, "it is removed")
		case after == nil:
			c.addf(VersionRemoved, Doubtful, name, "it was not served, and is removed")
		case before.Served && !after.Served:
			c.addf(VersionRemoved, Breaking, name, "it is no longer served")
		case before.Served:
			c.compareSubresources(&before, after)
			*c = append(*c, compareSchemas(old.Schema(name), next.Schema(name), name, name)...)
		}
	}
	for _, name := range next.Served() {
		if !old.Serves(name) {
			c.addf(VersionAdded, Harmless, name, "it is now served")
		}
	}
	from, to := old.Storage(), next.Storage()
	if from != to {
		*c = append(*c, Change{Code: StorageChanged, Version: from, To: to, Detail: "objects are stored at another version"})
	}
	if old.HasWebhook() && !next.HasWebhook() && len(next.Spec.Versions) > 1 {
		c.addf(ConversionChanged, Doubtful, "", "no webhook converts between its versions any more")
	}
	// With no webhook, what is stored at the old version must fit the new one as it is.
	if from != to && !next.HasWebhook() && (!old.HasWebhook() || !old.Lists(to)) {
		for _, change := range compareSchemas(old.Schema(from), next.Schema(to), from, to) {
			if !next.Serves(from) { // No step could read the old name, and write the new one.
				change.renamedTo = nil
			}
			if !slices.ContainsFunc(*c, func(known Change) bool {
				return known.Code == change.Code && known.Version == from && slices.Equal(known.Path, change.Path)
			}) {
				*c = append(*c, change)
			}
		}
	}
}

func (c *changes) compareSubresources(old, next *apiextensionsv1.CustomResourceDefinitionVersion) {
	none := &apiextensionsv1.CustomResourceSubresources{}
	before, after := cmp.Or(old.Subresources, none), cmp.Or(next.Subresources, none)
	switch {
	case before.Status != nil && after.Status == nil:
		c.addf(SubresourceChanged, Breaking, old.Name, "/status goes: writes to it fail, and each write of the object sets its status")
	case before.Status == nil && after.Status != nil:
		c.addf(SubresourceChanged, Doubtful, old.Name, "/status is new: a status that is written with the object is dropped")
	}
	switch {
	case before.Scale != nil && after.Scale == nil:
		c.addf(SubresourceChanged, Breaking, old.Name, "/scale goes: autoscalers and `kubectl scale` fail")
	case before.Scale != nil && before.Scale.SpecReplicasPath != after.Scale.SpecReplicasPath:
		c.addf(SubresourceChanged, Doubtful, old.Name, "/scale now sets %s", after.Scale.SpecReplicasPath)
	}
	for _, field := range old.SelectableFields {
		if !slices.Contains(next.SelectableFields, field) {
			c.addf(SelectableRemoved, Breaking, old.Name, "a list or a watch that selects by %s fails", field.JSONPath)
		}
	}
}

func compareSchemas(old, next *crd.Schema, version, to string) []Change {
	if next == nil {
		return nil
	}
	before := anything()
	if old != nil {
		before = old.Structural
	}
	w := &walk{version: version, to: to}
	w.compare(nil, before, next.Structural)
	return w.found
}

// IsSameSpec reports whether applying a manifest would leave the versions and the names of a live CRD as they are.
func IsSameSpec(live, manifest *crd.Definition) bool {
	return bytes.Equal(object.JSON(live.Spec.Versions), object.JSON(manifest.Spec.Versions)) && slices.Equal(live.Spec.Names.ShortNames, manifest.Spec.Names.ShortNames)
}
