package offline

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/gitops/kustomize"
	"github.com/upgrade/upgrade/internal/migrate/replace"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/migrate/step"
	"github.com/upgrade/upgrade/internal/redact"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/internal/store/memory"
	"github.com/upgrade/upgrade/internal/yamlfile"
	"github.com/upgrade/upgrade/pkg/report"
)

// migrator runs the migrations on the objects of files, and of builds.
//
// Most steps see one object at a time, and so a file is migrated and let go. The objects that a step looks up,
// creates or moves are held, and migrated together before any file is.
type migrator struct {
	set   spec.Set
	steps []*spec.Step
	// matched has the kinds that steps match or make, and read those that they look up.
	matched, read, held []schema.GroupKind
	holdsAll            bool

	groups  []*group
	groupOf map[kustomize.Source]*group
	// holders has the groups that hold an object of a kind that is read.
	holders map[object.Key][]*group
	// secrets follows the values of the held objects, and trialSecrets those that only a patch gives them.
	secrets, trialSecrets redact.Flow
}

// group is held objects that could be in one cluster.
type group struct {
	store *memory.Store
	// originals are those of the kinds that are read, before any step.
	originals []kustomize.Rendered
	// matched holds the keys of those that a step matches. Another environment has some of the same.
	matched map[object.Key]bool
}

func newMigrator(set spec.Set) *migrator {
	m := &migrator{set: set, steps: stepsOf(set), groupOf: map[kustomize.Source]*group{}, holders: map[object.Key][]*group{}}
	for _, s := range m.steps {
		m.matched, m.holdsAll = append(m.matched, step.KindsOf(s)...), m.holdsAll || step.SeesAll(s)
		for _, read := range s.Reads {
			m.read = append(m.read, schema.GroupKind{Group: object.Group(read.APIVersion), Kind: read.Kind})
		}
		if step.SeesOthers(s) {
			m.held = append(m.held, step.Concerns(s)...)
		}
	}
	return m
}

func kindNames(kinds ...[]schema.GroupKind) (names []string) {
	for _, kind := range slices.Concat(kinds...) {
		names = append(names, kind.Kind)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (m *migrator) holds(obj object.Object) bool {
	return m.holdsAll || slices.Contains(m.held, obj.GroupKind())
}

func (m *migrator) concerns(obj object.Object) bool {
	return slices.Contains(m.matched, obj.GroupKind()) || slices.Contains(m.held, obj.GroupKind())
}

// hints returns what helps a rewrite to keep comments.
func (m *migrator) hints() (hints yamlfile.Hints) {
	for _, s := range m.steps {
		if s.Edit != nil {
			hints.Renames, hints.Removes = append(hints.Renames, s.Edit.Renames()...), append(hints.Removes, s.Edit.Removed()...)
		}
	}
	return hints
}

// run takes some stores through each step in turn, and adds their counts to totals, which may be nil.
// It goes on past an object that is refused, which later steps pass by. before may be nil.
func (m *migrator) run(ctx context.Context, stores []*memory.Store, totals []report.Migration, before func(*spec.Step)) (errs []error) {
	for i, migration := range m.set {
		for j := range migration.Steps {
			total := &report.Step{}
			if totals != nil {
				total, totals[i].Ran = &totals[i].Steps[j], true
			}
			if before != nil {
				before(&migration.Steps[j])
			}
			for _, objects := range stores {
				result, err := execute(ctx, migration, &migration.Steps[j], replace.InManifests, objects, total)
				if err == nil {
					continue
				}
				if errs = append(errs, err); totals != nil && totals[i].Error == "" {
					totals[i].State, totals[i].Error = report.Failed, err.Error()
				}
				if result.Failed == 0 || ctx.Err() != nil {
					return errs
				}
			}
		}
	}
	return errs
}

// runHeld migrates the objects that are held. sources has that of each record.
func (m *migrator) runHeld(ctx context.Context, all []placed, sources map[*memory.Record]kustomize.Source, findings *fault.Findings, totals []report.Migration) []error {
	if first, second := duplicate(all); first != nil {
		findings.Info("duplicate-object", second.String(), "", fmt.Sprintf(
			"it is also at %s, so the files or folders are migrated apart. A lookup sees its own, and what no other environment has", first.Position))
	}
	var stores []*memory.Store
	for _, part := range groups(all, 0) {
		g := &group{matched: map[object.Key]bool{}}
		var records []*memory.Record
		for _, p := range part {
			records, m.groupOf[sources[p.Record]] = append(records, p.Record), g
			if key := p.Object.Key(); slices.Contains(m.read, key.GroupKind) {
				g.originals, m.holders[key] = append(g.originals, kustomize.Rendered{Object: p.Object, Source: sources[p.Record]}), append(m.holders[key], g)
			} else if slices.Contains(m.matched, key.GroupKind) {
				g.matched[key] = true
			}
		}
		g.store = memory.OfManifests(findings, &m.secrets, records)
		g.store.Elsewhere = func(key object.Key) *memory.Store {
			if holder := m.holderFor(g, key); holder != nil {
				return holder.store
			}
			return nil
		}
		m.groups, stores = append(m.groups, g), append(stores, g.store)
	}
	return m.run(ctx, stores, totals, nil)
}

// holderFor returns the one group that has an object, unless that is another environment of the same.
func (m *migrator) holderFor(g *group, key object.Key) *group {
	holders := m.holders[key]
	if len(holders) != 1 {
		return nil
	}
	for matched := range g.matched {
		if holders[0] != g && holders[0].matched[matched] {
			return nil
		}
	}
	return holders[0]
}

// trial migrates objects that are no file's own, such as those of a build, and leaves no finding.
// A lookup also sees what it would from their sources. before may be nil.
func (m *migrator) trial(ctx context.Context, objects []kustomize.Rendered, before func(*spec.Step, []*memory.Record)) []*memory.Record {
	var records []*memory.Record
	hasKey, hasSource, own := map[object.Key]bool{}, map[kustomize.Source]bool{}, []*group{}
	for _, r := range objects {
		records, hasKey[r.Object.Key()], hasSource[r.Source] = append(records, &memory.Record{Object: r.Object}), true, true
		if g := m.groupOf[r.Source]; g != nil && !slices.Contains(own, g) {
			own = append(own, g)
		}
	}
	for _, g := range m.groups {
		for _, r := range g.originals {
			key := r.Object.Key()
			isSeen := len(own) == 0 && len(m.holders[key]) == 1 || slices.ContainsFunc(own, func(from *group) bool { return from == g || m.holderFor(from, key) == g })
			if isSeen && !hasKey[key] && !hasSource[r.Source] {
				records, hasKey[key] = append(records, &memory.Record{Object: r.Object}), true
			}
		}
	}
	var findings fault.Findings
	errs := m.run(ctx, []*memory.Store{memory.OfManifests(&findings, &m.trialSecrets, records)}, nil, func(s *spec.Step) {
		if before != nil {
			before(s, records)
		}
	})
	isStopped := len(errs) > 0 && !slices.ContainsFunc(records, func(r *memory.Record) bool { return r.Refusal != nil })
	for _, r := range records {
		if isStopped {
			r.Refusal = errs[0]
		}
		r.Refusal = findings.Hidden.ScrubError(r.Refusal)
	}
	return records[:len(objects)]
}

// one is a trial of one object. It also returns the renames of the steps that select that.
func (m *migrator) one(ctx context.Context, r kustomize.Rendered) (record *memory.Record, renames []object.Rename) {
	record = m.trial(ctx, []kustomize.Rendered{r}, func(s *spec.Step, records []*memory.Record) {
		if obj := records[0].Object; s.Edit != nil && slices.Contains(s.Match.APIVersions, obj.APIVersion()) && selects(s, obj) {
			renames = append(renames, s.Edit.Renames()...)
		}
	})[0]
	return record, renames
}

// selects goes by all of a match but its version and its where.
func selects(s *spec.Step, obj object.Object) bool {
	return s.Match.Kind == obj.Kind() && store.Query{Namespace: s.Match.Namespace, Name: s.Match.Name, Labels: s.Match.Labels}.Selects(obj)
}

// hider is for the values that a step has taken into or out of a Secret.
func (m *migrator) hider() yamlfile.Hider { return either(m.secrets.Hider(), m.trialSecrets.Hider()) }
