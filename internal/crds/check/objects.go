package check

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/verdict"
	"github.com/upgrade/upgrade/internal/crds/diff"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/pkg/report"
)

var statusPath = object.Keys("status")

// hits holds the faults that objects have shown. It is safe for concurrent use.
type hits struct {
	mu    sync.Mutex
	paths []object.Path
	// first has the finding of each fault as the first version showed it, so that another version does not repeat it.
	first map[string]report.Finding
}

func (h *hits) has(path object.Path) bool {
	return slices.ContainsFunc(h.paths, func(hit object.Path) bool { return slices.Equal(hit, path) || len(path) > 0 && hit.HasPrefix(path) })
}

// lens holds the objects of one version against one schema of the next CRD.
type lens struct {
	*upgrade
	pair
	found *hits
	// defaults are those that change, of the version that is read.
	defaults []diff.Change
}

func (u *upgrade) checkObjects(ctx context.Context, walker kube.Walker, p pair, found *hits) error {
	l := lens{u, p, found, slices.DeleteFunc(slices.Clone(u.changes), func(change diff.Change) bool {
		return change.Code != diff.DefaultChanged || change.Version != p.read || change.To != p.version ||
			!slices.Contains(u.live.Status.StoredVersions, p.read) && u.next.Storage() != p.read
	})}
	query := kube.Query{Resource: kube.ResourceOf(u.live, p.read)}
	return walker.Walk(ctx, "checking "+query.Resource.Plural+" against "+p.version, query, func(ctx context.Context, item kube.Item) error {
		return l.check(ctx, item.Object)
	})
}

// check takes an object through the upgrade: the pre migrations, the new schema, and the post migrations.
func (l lens) check(ctx context.Context, live object.Object) error {
	f := &fate{Object: live, name: live.String()}
	if err := l.migrate(ctx, f, spec.Pre, l.live); err != nil || f.Object == nil {
		return err
	}
	l.warnOfDefaults(f)
	// The server prunes as it reads, so no post migration sees what the schema lacks.
	version := object.Version(f.APIVersion())
	l.prune(f, version, version)
	hidden := l.next.Schema(version).MistypedMap(f.before) != nil
	if err := l.migrate(ctx, f, spec.Post, l.next); err != nil || f.Object == nil {
		return err
	}
	if version = object.Version(f.APIVersion()); version == l.read {
		l.prune(f, version, l.version)
		version = l.version
	}
	if l.declaring(live) != nil { // The release's own manifest takes its place, and is checked.
		return nil
	}
	after := l.next.Schema(version)
	stored := after.Default(f.Object).With(object.Keys("apiVersion"), l.next.APIVersion(version))
	problems := after.NewlyRefuses(ctx, stored, l.live.Schema(l.read), live)
	outlook := "Every update of it will fail"
	if len(problems) > 0 && l.ratchets() && after.Ratchets(ctx, stored) && !after.Untrackable(stored) {
		outlook = "By ratcheting it lives on, but a write that changes this part fails, and so does creating it again"
	}
	if scale := scaleProblems(l.next, version, stored); len(scale) > len(scaleProblems(l.live, l.read, live)) {
		problems, outlook = append(problems, scale...), "Every update of it will fail"
	}
	for _, problem := range problems {
		path, detail := placeOf(problem, after)
		l.report(f, report.Error, "object-invalid", path, detail, fault.Advice{What: fmt.Sprintf("the new schema of %s refuses it: %s", version, detail),
			Why: outlook, Fix: l.mending(problem, path, hidden)})
	}
	return nil
}

func (l lens) report(f *fate, severity report.Severity, code string, path object.Path, detail string, advice fault.Advice) {
	if f.unsure != "" && severity == report.Error {
		severity, advice.Why = report.Warning, f.unsure+" may mend it, which only the webhook could show"
	}
	text := path.String()
	key := fmt.Sprint(severity, code, text, detail, advice.Why)
	l.found.mu.Lock()
	finding, known := l.found.first[key]
	if !known {
		finding = report.Finding{Severity: severity, Code: code, Path: text, Message: advice.String()}
		if l.found.first == nil {
			l.found.first = map[string]report.Finding{}
		}
		if len(l.found.first) < 10_000 {
			l.found.first[key], l.found.paths = finding, append(l.found.paths, path)
		}
	}
	l.found.mu.Unlock()
	finding.Object = f.name
	l.Findings.Add(finding)
}

// placeOf returns the pattern of a problem's field, and what is wrong there, with no index and no value.
func placeOf(problem *field.Error, schema *crd.Schema) (object.Path, string) {
	detail := problem.Detail
	if _, rest, found := strings.Cut(detail, " in body "); found {
		detail = "it " + rest
	}
	detail = strings.TrimSuffix(fmt.Sprintf("%s: %s", problem.Type, detail), ": ")
	var path object.Path
	for part := range strings.SplitSeq(strings.ReplaceAll(problem.Field, "[", ".["), ".") {
		switch {
		case part == "<nil>" || part == "":
		case strings.HasPrefix(part, "[") || schema.IsMap(path):
			path = path.Any()
		case schema.Has(path.Key(part)):
			path = path.Key(part)
		}
	}
	return path, detail
}

// prune takes out of an object what a schema of the next CRD lacks, and reports the top of each such part.
func (l lens) prune(f *fate, from, to string) {
	before, after := l.live.Schema(from), l.next.Schema(to)
	f.before, f.Object = f.Object, after.Prune(f.Object)
	trip := verdict.Trip{Def: l.live, From: from, To: to}
	for _, leaf := range (compare.Tolerance{Ignore: l.Ignore, Schema: before}).Lost(f.before, f.Object) {
		if l.Accept.Covers(trip.Change(verdict.Dropped, leaf.Path, leaf.Value, nil)) {
			continue
		}
		path := before.Pattern(leaf.Path)
		for len(path) > 1 && !after.Has(path[:len(path)-1]) {
			path = path[:len(path)-1]
		}
		advice := fault.Advice{What: fmt.Sprintf("the new schema of %s lacks this field, so its value is lost", to), Fix: l.keeping(path, from, to)}
		severity := report.Error
		switch {
		case path.HasPrefix(statusPath):
			severity, advice.Why, advice.Fix = report.Info, "It is in the status, which the operator writes", ""
		case object.Equal(before.DefaultAt(leaf.Path), leaf.Value):
			severity, advice.Why, advice.Fix = report.Warning, "It holds the default, which nobody need have set", "take it out of any manifest that has it"
		}
		l.report(f, severity, "field-pruned", path, "", advice)
	}
}

// warnOfDefaults finds the values that change with no write. An object shows a default whether it stores it or not.
func (l lens) warnOfDefaults(f *fate) {
	before := l.live.Schema(l.read)
	for _, change := range l.defaults {
		last := len(change.Path) - 1
		if last < 0 || change.Path[last].Is != object.IsKey {
			continue
		}
		for _, parent := range f.Expand(change.Path[:last]) {
			place := parent.Key(change.Path[last].Key)
			value, has := f.Get(place)
			isOwned := slices.ContainsFunc(managedfields.Entries(f.Object), func(entry object.Object) bool { return managedfields.Names(entry, place) })
			advice := fault.Advice{What: "it will read otherwise, with no write, as " + strings.Replace(change.Detail, "it", "the field", 1)}
			switch {
			case !has && l.read == l.version:
				advice.Fix = "unless that is meant, set the field first"
			case has && !isOwned && object.Equal(value, before.DefaultAt(place)):
				advice.What = "it may read otherwise, with no write, as the field's default changes or goes"
				advice.Why = "An object that was last stored before the field had a default does not hold the present one"
				advice.Fix = "to keep that in all of them, store them again first: upgrade storage " + l.live.Name + " --force"
			default:
				continue
			}
			severity := report.Warning
			if advice.What = strings.Replace(advice.What, "the fields", "the field's", 1); change.Impact == diff.Harmless {
				severity, advice.Fix = report.Info, ""
			}
			l.report(f, severity, string(diff.DefaultChanged), change.Path, "", advice)
		}
	}
}

func sameScale(a, b *crd.Definition, version string) bool {
	return string(object.JSON(a.Version(version).Subresources)) == string(object.JSON(b.Version(version).Subresources))
}

// scaleProblems returns what the rules of a /scale subresource hold against an object. No ratcheting covers those.
func scaleProblems(def *crd.Definition, version string, obj object.Object) (problems field.ErrorList) {
	v := def.Version(version)
	if v == nil || v.Subresources == nil || v.Subresources.Scale == nil {
		return nil
	}
	for _, text := range []string{v.Subresources.Scale.SpecReplicasPath, v.Subresources.Scale.StatusReplicasPath} {
		keys := strings.Split(strings.TrimPrefix(text, "."), ".")
		value, has := obj.Get(object.Keys(keys...))
		if replicas, isInteger := value.(int64); has && (!isInteger || replicas < 0 || replicas > math.MaxInt32) {
			problems = append(problems, field.Invalid(field.NewPath(keys[0], keys[1:]...), nil, "/scale needs a number of replicas there"))
		}
	}
	return problems
}

// checkManifests holds the input's own objects of the kind against the CRD that comes with them.
func (u *upgrade) checkManifests(ctx context.Context) error {
	for _, found := range u.Input.Others {
		obj, version := found.Object, object.Version(found.Object.APIVersion())
		if obj.Kind() != u.next.Spec.Names.Kind || object.Group(obj.APIVersion()) != u.next.Spec.Group {
			continue
		}
		refuse := func(path, what, fix string) {
			u.add(report.Error, "manifest-invalid", found.Position, path, fault.Advice{What: obj.String() + ": " + what, Fix: fix})
		}
		if !u.next.Serves(version) {
			refuse("", "its CRD does not serve "+version, "write it for "+u.next.Readable())
			continue
		}
		if u.isUnknownToHelm(found.Source, obj, version) {
			refuse("", "Helm will fail with \"no matches for kind\", as it resolves every kind before it applies the CRD", "apply the CRD first, or make the object a post-upgrade hook")
		}
		schema := u.next.Schema(version)
		for _, leaf := range (compare.Tolerance{Schema: schema}).Lost(obj, schema.Prune(obj)) {
			refuse(leaf.Path.String(), "the schema of "+version+" lacks this field", "take it out, or correct it")
		}
		sent := schema.Default(schema.Prune(obj))
		if kube.ResourceOf(u.next, version).HasStatus {
			sent = sent.Without(statusPath)
		}
		for _, problem := range append(u.validateManifest(ctx, sent, version), scaleProblems(u.next, version, sent)...) {
			path, detail := placeOf(problem, schema)
			refuse(path.String(), "the schema of "+version+" refuses it: "+detail, "mend the manifest")
		}
	}
	return context.Cause(ctx)
}

// validateManifest judges a create, or else an update: with the fields that it leaves in place, and by the rules of transition.
func (u *upgrade) validateManifest(ctx context.Context, sent object.Object, version string) field.ErrorList {
	schema := u.next.Schema(version)
	var live kube.Item
	if u.live != nil && u.live.Serves(version) {
		live, _ = u.optional().Get(ctx, kube.ResourceOf(u.live, version), u.namespaceOf(sent), sent.Name()) // Where that fails, the walk says so.
	}
	if !live.Exists() {
		return schema.Validate(ctx, sent)
	}
	old := schema.Default(schema.Prune(live.Object))
	updated := old.Union(sent)
	if hasOneApplier(live.Object) && sent["spec"] != nil { // What the manifest leaves out then goes.
		updated = updated.With(specPath, sent["spec"])
	}
	return schema.ValidateUpdate(ctx, updated, old)
}

// hasOneApplier reports that the whole spec comes from one manifest, of which its installer has a record.
func hasOneApplier(live object.Object) bool {
	_, isRecorded := live.Get(managedfields.LastApplied)
	isApplied := slices.ContainsFunc(managedfields.Entries(live), func(entry object.Object) bool {
		return managedfields.IsApply(entry) && managedfields.Names(entry, specPath)
	})
	writers := slices.Compact(managedfields.Of(live, specPath))
	return len(writers) == 1 && (isRecorded || isApplied || writers[0] == "helm")
}
