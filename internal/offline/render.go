package offline

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/gitops/kustomize"
	"github.com/upgrade/upgrade/internal/gitops/leftover"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/yamlfile"
)

// This file is the render check: each build, once the files are migrated, must equal the old build migrated.

// renderCheck is one run's.
type renderCheck struct {
	*filesRun
	// flux holds the Kustomizations of Flux in each new build.
	flux map[*build]map[object.Key]object.Object
	// inner holds the folders that another build takes in.
	inner map[string]bool
	// blamed holds the objects that have been reported. Each build above the first would repeat that.
	blamed           map[kustomize.Source]bool
	checked, differs int
}

func (r *filesRun) checkRenders(ctx context.Context) error {
	c := &renderCheck{filesRun: r, flux: map[*build]map[object.Key]object.Object{}, inner: map[string]bool{}, blamed: map[kustomize.Source]bool{}}
	for _, b := range r.builds.list {
		for _, k := range r.tree.Under(b.Kustomization)[1:] {
			c.inner[k.Dir] = c.inner[k.Dir] || b.err == nil && b.inScope
		}
	}
	// The innermost come first, so that a fault is told where it arises. Those of Flux come after the builds that render them.
	list, sizes := slices.Clone(r.builds.list), map[*build]int{}
	for i, b := range list {
		if sizes[b] = len(r.tree.Under(b.Kustomization)); b.IsFlux() {
			sizes[b] = len(r.tree.All()) + 1 + i
		}
	}
	slices.SortStableFunc(list, func(a, b *build) int { return sizes[a] - sizes[b] })
	for _, b := range list {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		c.check(ctx, b)
	}
	for _, source := range r.builds.elsewhere {
		r.findings.Info("build-unchecked", c.positionOf(source, nil, os.ReadFile), "",
			"this Kustomization of Flux patches a kind that is migrated. Its path was not found in this repository, so what it renders was not checked")
	}
	if c.differs > 0 {
		return fault.Refusedf("%s would not render as before, migrated. Nothing was written", fault.Count(c.differs, "kustomization"))
	}
	if c.checked > 0 {
		r.findings.Info("builds-checked", "", "", fault.Count(c.checked, "kustomization")+" built before and after, and each renders what it did, migrated")
	}
	return nil
}

func (c *renderCheck) check(ctx context.Context, b *build) {
	next, files := c.next(b), c.tree.Files(b.Kustomization)
	isReached := next != b.Kustomization
	for file := range files {
		if c.failed[file] { // That has been told.
			return
		}
		isReached = isReached || c.drafts.Has(file) && (!b.IsFlux() || file != b.File)
	}
	if b.isExcluded && isReached {
		c.findings.Info("build-unchecked", c.shown(b.File), "", "a change reaches it, and --exclude leaves it out, so what it renders was not checked")
	}
	if b.err != nil {
		if b.inScope {
			c.noteUnchecked(b, isReached)
		}
		return
	}
	old := c.oldObjects(b)
	got, err := old, error(nil)
	if isReached && next != nil {
		got, err = c.builder.Build(next, c.drafts.Read)
	}
	c.flux[b] = map[object.Key]object.Object{}
	for _, found := range got {
		if kustomize.IsFlux(found.Object) {
			c.flux[b][found.Object.Key()] = found.Object
		}
	}
	if !b.inScope || next == nil {
		return
	}
	want, isRefused := c.wanted(ctx, b, old)
	switch {
	case err != nil:
		c.differs++
		c.findings.Error("render-differs", c.blameFailure(b, old), "", fault.Advice{
			What: "the build of " + c.name(b) + " would fail", Why: "The cause: " + c.brief(err), Fix: byHand}.String())
	case c.compare(b, want, got) || isRefused:
		c.differs++
	case isReached:
		c.checked++
		if omitted := c.tree.Omitted(b.Kustomization); len(omitted) > 0 {
			c.findings.Warn("build-unchecked", c.shown(b.File), "", fault.Advice{
				What: "it was checked without " + strings.Join(omitted, " or ") + ", as a build here takes only local files and runs nothing", Fix: compareByHand}.String())
		}
	}
	// A base may lack what its overlays give it.
	for _, found := range got {
		if (!c.inner[b.Dir] || b.IsFlux()) && c.isMigrated(found) {
			c.validate(ctx, found.Object, func(path object.Path) string { return c.blameKeys(b, found.Source, []object.Path{path}, c.drafts.Read) })
		}
	}
}

const (
	byHand        = "migrate that by hand, with the object, and run again"
	compareByHand = "compare its build before and after by hand"
)

// next returns the kustomization of a build once the files are migrated, or nil if there is none any more.
func (c *renderCheck) next(b *build) *kustomize.Kustomization {
	if !b.IsFlux() {
		return b.Kustomization
	}
	now := c.flux[b.from][b.key]
	if b.from == nil {
		for _, found := range c.builder.Objects(b.File, c.drafts.Read) {
			if found.Source == b.source {
				now = found.Object
			}
		}
	}
	settings := kustomize.FluxSettings(now)
	switch {
	case settings == nil:
		return nil
	case object.Equal(settings, b.Settings):
		return b.Kustomization
	}
	return c.tree.Flux(settings, b.File, c.topFor(b.File))
}

func (c *renderCheck) brief(err error) string {
	text := err.Error()
	for _, top := range c.tops {
		text = strings.ReplaceAll(text, top+string(os.PathSeparator), "")
	}
	return text
}

// noteUnchecked tells of a build that no change reaches too, since what it generates may need one.
func (c *renderCheck) noteUnchecked(b *build, isReached bool) {
	note := c.findings.Info
	if isReached {
		note = c.findings.Warn
	}
	note("build-unchecked", c.shown(b.File), "", fault.Advice{
		What: "it cannot be built here, so what it renders was not checked", Why: "The cause: " + c.brief(b.err), Fix: compareByHand}.String())
}

// expected is an object of the old build, migrated.
type expected struct {
	kustomize.Rendered
	// isNew says that a step has created it. The overlays then give it their labels and annotations.
	isNew bool
}

// wanted migrates a build. What the run cannot change stays as it is, and is left to a person.
func (c *renderCheck) wanted(ctx context.Context, b *build, old []kustomize.Rendered) (want []expected, isRefused bool) {
	var own, seen []kustomize.Rendered
	var ids []identity
	for _, found := range old {
		if !c.migrator.concerns(found.Object) && !c.migrator.holdsAll {
			want = append(want, expected{Rendered: found})
			continue
		}
		var id identity
		if found.Object.Namespace() == "" {
			id.namespace = c.builds.fluxNamespaces[found.Source]
		}
		own, seen, ids = append(own, found), append(seen, kustomize.Rendered{Object: id.on(found.Object), Source: found.Source}), append(ids, id)
	}
	for i, record := range c.migrator.trial(ctx, seen, nil) {
		found, made := own[i], record.Descendants()
		after := ids[i].off(record.Object, found.Object)
		switch {
		case !c.isMigrated(found):
			if want = append(want, expected{Rendered: found}); record.Refusal != nil || len(made) > 0 || !object.Equal(after, found.Object) {
				c.leave(b, found)
			}
			continue
		case record.Refusal != nil:
			if isRefused = true; !c.blamed[found.Source] {
				c.findings.Error("render-differs", c.blame(b, found.Source, nil), "", fault.Advice{
					What: fmt.Sprintf("as %s renders %s, a step refuses it", c.name(b), found.Object), Why: "The cause: " + record.Refusal.Error(), Fix: "mend the object, its patches or the step"}.String())
			}
			c.blamed[found.Source] = true
		}
		if after != nil {
			want = append(want, expected{Rendered: kustomize.Rendered{Object: after, Source: found.Source}})
		}
		for _, obj := range made {
			want = append(want, expected{kustomize.Rendered{Object: ids[i].off(obj, found.Object), Source: found.Source}, true})
		}
	}
	return want, isRefused
}

// leave lists an object that needs the migration, and comes from a generator or from a file that was not given.
func (c *renderCheck) leave(b *build, found kustomize.Rendered) {
	if file := found.Source.File; file != "" {
		if c.names[file] == "" && !c.excluded.Match(file, false) {
			c.left.add(c.positionOf(found.Source, nil, os.ReadFile), leftover.Outside)
		}
		return
	}
	// The overlays may have added to its name, so the longest that it holds is the generator's.
	var makers []kustomize.Generator
	longest := 0
	for _, k := range c.tree.Under(b.Kustomization) {
		for _, generator := range k.Generators {
			if generator.Kind == found.Object.Kind() && strings.Contains(found.Object.Name(), generator.Name) {
				makers, longest = append(makers, generator), max(longest, len(generator.Name))
			}
		}
	}
	for _, generator := range makers {
		if len(generator.Name) == longest {
			c.left.add(c.position(generator.At), leftover.Generated)
		}
	}
	if len(makers) == 0 {
		c.left.add(cmp.Or(c.search(b, []string{found.Object.Kind()}, os.ReadFile), c.shown(b.File)+":1"), leftover.Generated)
	}
}

// compare reports the objects in which two builds differ, and whether there are any.
func (c *renderCheck) compare(b *build, want []expected, got []kustomize.Rendered) (differs bool) {
	rest := map[object.Key]kustomize.Rendered{}
	for _, found := range got {
		rest[found.Object.Key()] = found
	}
	report := func(found kustomize.Rendered, paths []object.Path, what string) {
		id := cmp.Or(found.Source, kustomize.Source{Key: found.Object.Key()})
		if differs = true; c.blamed[id] {
			return
		}
		c.blamed[id] = true
		advice := fault.Advice{What: fmt.Sprintf("in the build of %s, %s %s", c.name(b), found.Object, what), Fix: byHand}
		position := c.blame(b, found.Source, paths)
		file := position[:strings.LastIndex(position, ":")]
		switch {
		case c.isShared(b, found):
			advice.Why = "The migration does one thing to it here, and another as it renders elsewhere"
			advice.Fix = "if this kustomization is not deployed by itself, pass --exclude " + c.shown(b.File) + "\nor else " + byHand
		case c.excluded.Match(yamlfile.RealPath(file), false):
			advice.Fix = "--exclude leaves that file out, so " + byHand
		case !slices.Contains(slices.Collect(maps.Values(c.names)), file):
			advice.Fix = "give " + file + " to the command too"
		}
		c.findings.Error("render-differs", position, "", advice.String())
	}
	for _, wanted := range want {
		found, has := rest[wanted.Object.Key()]
		delete(rest, wanted.Object.Key())
		if paths := differences(wanted, c.tree.WithFluxPatches(wanted.Object), found.Object); !has {
			report(wanted.Rendered, nil, "would be missing")
		} else if len(paths) > 0 {
			report(wanted.Rendered, paths, "would not be what it was, migrated: it differs in "+pathList(paths))
		}
	}
	for _, found := range got {
		if _, isExtra := rest[found.Object.Key()]; isExtra {
			report(found, nil, "would appear, though migrating the old build does not give it")
		}
	}
	return differs
}

// isShared reports an object that was migrated under the identity which another build gives it.
func (c *renderCheck) isShared(b *build, found kustomize.Rendered) bool {
	id, has := c.builds.identities[found.Source]
	return has && !b.IsFlux() && slices.ContainsFunc(c.migrator.steps, func(s *spec.Step) bool { return selects(s, found.Object) != selects(s, id.on(found.Object)) })
}

// differences returns the places in which an object is not as expected. The patches in a Kustomization of Flux may be
// as they were, or as in patched: their own build judges them.
func differences(want expected, patched, got object.Object) (paths []object.Path) {
	if object.Equal(patched, got) {
		return nil
	}
	for _, change := range object.Diff(want.Object, got) {
		isFromOverlay := want.isNew && change.Added && (change.Path.HasPrefix(labelsPath) || change.Path.HasPrefix(object.Keys("metadata", "annotations")))
		if !isFromOverlay {
			paths = append(paths, change.Path)
		}
	}
	return paths
}

func pathList(paths []object.Path) string {
	const most = 5
	var names []string
	for _, path := range paths[:min(len(paths), most)] {
		names = append(names, path.String())
	}
	if len(paths) > most {
		names = append(names, fmt.Sprint(len(paths)-most, " more"))
	}
	return strings.Join(names, ", ")
}
