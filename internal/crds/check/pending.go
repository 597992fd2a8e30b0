package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/migrate/step"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/internal/store/cluster"
	"github.com/upgrade/upgrade/pkg/report"
)

// Pending is the migrations that have yet to run. The zero value has none.
type Pending struct {
	// Set has them with their params bound, and Trials their steps that have a match, both in order.
	Set    spec.Set
	Trials []step.Trial
	// Flags name the set in a command.
	Flags string
}

func (p Pending) isEmpty() bool { return len(p.Set) == 0 }

func (p Pending) command(pre bool) string {
	if pre {
		return strings.TrimSpace("upgrade run --phase pre " + p.Flags)
	}
	return strings.TrimSpace("upgrade run " + p.Flags)
}

func versionsOf(t step.Trial, def *crd.Definition) []string {
	return t.Match.VersionsOf(def.Spec.Group, def.Spec.Names.Kind)
}

// matches reports whether a step is to be tried on the objects of a version.
func (p Pending) matches(live *crd.Definition, version string) bool {
	return slices.ContainsFunc(p.Trials, func(t step.Trial) bool {
		served := slices.DeleteFunc(versionsOf(t, live), func(v string) bool { return !live.Serves(v) })
		return len(served) > 0 && served[0] == version || len(served) == 0 && len(versionsOf(t, live)) > 0 && version == live.Readable()
	})
}

// fate is one object on its way through the upgrade.
type fate struct {
	// Object is nil once a step has taken it away. before is what it was until it was last pruned.
	object.Object
	before object.Object
	name   string
	// unsure is the position of a step that changes it at a version to which only a webhook could take it.
	unsure string
}

// migrate takes an object through the steps of one phase, under the CRD of that phase.
func (l lens) migrate(ctx context.Context, f *fate, phase spec.Phase, def *crd.Definition) error {
	for i, t := range l.Pending.Trials {
		versions := slices.DeleteFunc(versionsOf(t, l.live), func(v string) bool { return !def.Serves(v) })
		if (t.Migration.Phase == spec.Pre) != (phase == spec.Pre) || len(versions) == 0 || f.Object == nil {
			continue
		}
		own, at := f.APIVersion(), object.Version(f.APIVersion())
		if !slices.Contains(versions, at) {
			if at = versions[0]; def.HasWebhook() {
				l.cannotTry(f, t, at)
				continue
			}
		}
		seen := def.Schema(at).Default(def.Schema(at).Prune(f.Object)).With(object.Keys("apiVersion"), def.APIVersion(at))
		after, err := t.Apply(ctx, seen)
		if err == nil && after != nil && !object.Equal(after, seen) {
			err = l.checkEdit(ctx, i, def, seen, after)
		}
		switch {
		case err != nil && !fault.OneObject(err):
			return err
		case err != nil:
			l.reportRefusal(i, f.name, err)
		case after == nil:
			f.Object = nil
		case !object.Equal(after, seen):
			if f.Object = after; after.APIVersion() == seen.APIVersion() && !def.HasWebhook() && seen.APIVersion() != own && phase == spec.Pre {
				f.Object = after.With(object.Keys("apiVersion"), own)
			}
		}
	}
	return nil
}

func (l lens) cannotTry(f *fate, t step.Trial, version string) {
	if t.Verb != spec.VerbAssert && t.Verb != spec.VerbWait && t.Verb != spec.VerbCreate {
		f.unsure = t.Position
	}
	if !l.live.Serves(version) {
		l.add(report.Info, Unchecked, t.Position, "", fault.Advice{What: "the step was not tried, as only the new webhook can convert objects to " + version})
	}
}

// checkEdit refuses what the server would, or the run.
func (l lens) checkEdit(ctx context.Context, i int, def *crd.Definition, before, after object.Object) error {
	t, version := l.Pending.Trials[i], object.Version(after.APIVersion())
	schema, which := def.Schema(version), "new"
	if t.Migration.Phase == spec.Pre {
		which = "present"
		if j := slices.IndexFunc(l.Pending.Set, func(m *spec.Migration) bool { return m.Phase != spec.Pre }); j >= 0 && l.Pending.Set[j].Version < t.Migration.Version {
			return fault.Refusedf("it would change the object while the post migration %s is pending", l.Pending.Set[j])
		}
	}
	if lost := (compare.Tolerance{Schema: schema, Ignore: t.Ignore}).Lost(after, schema.Prune(after)); len(lost) > 0 {
		return fault.Refusedf("the %s schema of %s has no %s", which, version, schema.Pattern(lost[0].Path))
	}
	after = schema.Default(after)
	problems := schema.NewlyRefuses(ctx, after, schema, before)
	if len(problems) == 0 {
		problems = schema.RefusesChange(ctx, after, before)
	}
	if len(problems) > 0 {
		path, detail := placeOf(problems[0], schema)
		return fault.Refusedf("the %s schema of %s refuses its result at %s: %s", which, version, path, detail)
	}
	return nil
}

// reportRefusal reports an object that the ith trial refuses. What a step reads may have changed by its turn.
func (c *Checker) reportRefusal(i int, name string, err error) {
	t, severity := c.Pending.Trials[i], report.Error
	advice := fault.Advice{What: "a pending step will refuse it: " + fault.Cut(err.Error(), 600), By: t.Position, Fix: "mend the object or the step"}
	isOfInput := slices.ContainsFunc(c.Input.CRDs, func(m Manifest) bool { return len(versionsOf(t, m.Definition)) > 0 })
	followsWait := slices.ContainsFunc(c.Pending.Trials[:i], func(earlier step.Trial) bool { return earlier.Verb == spec.VerbWait })
	if t.Migration.Phase != spec.Pre && (!isOfInput || len(t.Reads) > 0) || i > 0 && len(t.Reads) > 0 || followsWait {
		severity, advice.What = report.Warning, strings.Replace(advice.What, "will", "would now", 1)
		advice.Why = "The release, or an earlier step, may yet change what it goes by"
	}
	c.add(severity, "migration-refused", name, "", advice)
}

// checkSteps reports the pending steps that would be refused as a whole once the CRD is applied.
func (u *upgrade) checkSteps() {
	for _, m := range u.Pending.Set {
		for i := 0; i < len(m.Steps) && m.Phase != spec.Pre; i++ {
			s := &m.Steps[i]
			if s.Storage != nil && s.Storage.CRD == u.next.Name && s.Storage.Version != "" && crd.Older(u.next.Storage(), s.Storage.Version) {
				u.add(report.Error, "storage-version-too-old", s.Position, "", fault.Advice{
					What: fmt.Sprintf("the step expects %s to store %s, but the new CRD stores %s", u.next.Name, s.Storage.Version, u.next.Storage()),
					Fix:  "set `storage: true` on that version"})
			}
			own := s.Match.VersionsOf(u.next.Spec.Group, u.next.Spec.Names.Kind)
			if len(own) == 0 || slices.ContainsFunc(own, u.next.Serves) || !u.hasObjects {
				continue
			}
			fix := "write the step for " + u.next.Readable()
			if slices.ContainsFunc(own, u.live.Serves) {
				fix = strings.TrimSpace(fmt.Sprintf("run it first: upgrade run --to %d %s", m.Version, u.Pending.Flags))
			}
			u.add(report.Error, "migration-version-dropped", s.Position, "", fault.Advice{
				What: fmt.Sprintf("this pending step matches %s at %s, which the new CRD does not serve", s.Match.Kind, strings.Join(own, ", ")), Fix: fix})
		}
	}
}

// checkOtherSteps tries the steps for kinds that the input has no CRD of.
func (c *Checker) checkOtherSteps(ctx context.Context, upgrades []*upgrade) {
	var walked []kube.Resource
	for i, t := range c.Pending.Trials {
		if t.Verb != spec.VerbAssert && t.Verb != spec.VerbEdit || slices.ContainsFunc(upgrades, func(u *upgrade) bool { return len(versionsOf(t, u.next)) > 0 }) {
			continue
		}
		resource, err := cluster.ResolveAny(ctx, c.optional(), t.Match.APIVersions, t.Match.Kind)
		if errors.Is(err, store.ErrAbsent) || slices.Contains(walked, resource) {
			continue
		}
		if err == nil {
			query := kube.Query{Resource: resource, Namespace: t.Match.Namespace, Name: t.Match.Name}
			if query.Namespace+query.Name == "" {
				walked = append(walked, resource)
			}
			err = kube.Each(ctx, c.optional(), query, func(item kube.Item) error { return c.tryOn(ctx, item.Object) })
		}
		if err != nil {
			c.couldNotSee("the step "+c.Pending.Trials[i].Position+" was not tried", err)
		}
	}
}

// Migrations is the code of the finding which says that the verdict holds only once those have run.
const Migrations = "pending-migrations"

// noteMigrations says when they are to run, unless one would be refused.
func (c *Checker) noteMigrations() {
	isRefused := slices.ContainsFunc(c.Findings.List(), func(f report.Finding) bool { return f.Code == "migration-refused" && f.Severity == report.Error })
	for _, pre := range []bool{true, false} {
		if !isRefused && slices.ContainsFunc(c.Pending.Set, func(m *spec.Migration) bool { return (m.Phase == spec.Pre) == pre }) {
			when := map[bool]string{true: "before", false: "after"}[pre]
			c.add(report.Info, Migrations, "", "", fault.Advice{What: "the check counts on the migrations that are to run " + when + " the upgrade", Fix: c.Pending.command(pre)})
		}
	}
}

// tryOn takes an object of another kind than the input's through the steps for it.
func (c *Checker) tryOn(ctx context.Context, obj object.Object) error {
	name := obj.String()
	for _, pre := range []bool{true, false} {
		for i, t := range c.Pending.Trials {
			if obj == nil || (t.Migration.Phase == spec.Pre) != pre || t.Match.Kind != obj.Kind() || !slices.Contains(t.Match.APIVersions, obj.APIVersion()) {
				continue
			}
			switch after, err := t.Apply(ctx, obj); {
			case err == nil:
				obj = after
			case fault.OneObject(err):
				c.reportRefusal(i, name, err)
			default:
				return err
			}
		}
	}
	return nil
}
