// Package overlay migrates what a kustomization says about other objects: patches, their targets, and replacements.
//
// No edit is ever run on a patch, which is only a part of an object. Each object is followed through the patches
// that apply to it, and migrated before and after each. The new patch is one that leads from the first result to
// the second. All of that is an attempt: the builds are the proof.
package overlay

import (
	"slices"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/gitops/kustomize"
)

// Migrator changes the parts of a tree.
type Migrator struct {
	Tree *kustomize.Tree
	// Inputs returns those objects of a file, or of a folder's build, that a migration may change.
	// built is false for a folder that cannot be built.
	Inputs func(path string) (objects []kustomize.Rendered, built bool)
	// Migrate returns an object as the migrations leave it, and the renames that it has been through.
	// The object is nil if they delete or refuse it.
	Migrate func(kustomize.Rendered) (object.Object, []object.Rename)

	// applied holds the patches that each object has met.
	applied map[kustomize.Source][]*kustomize.Patch
	// isApplied holds those that have met any, and doubtful those for which no one form was found that suits all their objects.
	isApplied, doubtful map[*kustomize.Body]bool
}

// state is an object at some point of a build, and the same once migrated.
type state struct {
	old, new object.Object
	renames  []object.Rename
}

func (s state) isUnchanged() bool { return object.Equal(s.old, s.new) }

// followed is an object on its way through a kustomization.
type followed struct {
	source kustomize.Source
	state
}

func (m *Migrator) stateOf(obj object.Object, source kustomize.Source) state {
	if obj == nil {
		return state{}
	}
	migrated, renames := m.Migrate(kustomize.Rendered{Object: obj, Source: source})
	return state{obj, migrated, renames}
}

// Kustomization migrates the parts of one, and of its components.
func (m *Migrator) Kustomization(k *kustomize.Kustomization) {
	if m.applied == nil {
		m.applied = map[kustomize.Source][]*kustomize.Patch{}
		m.isApplied, m.doubtful = map[*kustomize.Body]bool{}, map[*kustomize.Body]bool{}
	}
	if slices.ContainsFunc(m.Tree.Under(k), func(k *kustomize.Kustomization) bool { return len(k.Patches)+len(k.References) > 0 }) {
		m.follow(k, nil, nil)
	}
}

// follow returns the objects that come out of a kustomization. A component starts with those of its parent.
func (m *Migrator) follow(k *kustomize.Kustomization, objects []*followed, above []*kustomize.Kustomization) []*followed {
	if k == nil || slices.Contains(above, k) {
		return objects
	}
	above = append(above, k)
	for _, path := range k.Resources {
		inputs, built := m.Inputs(path)
		if !built {
			objects = append(objects, m.follow(m.Tree.At(path), nil, above)...)
		}
		for _, input := range inputs {
			objects = append(objects, &followed{input.Source, m.stateOf(input.Object, input.Source)})
		}
	}
	for _, dir := range k.Components {
		objects = m.follow(m.Tree.At(dir), objects, above)
	}
	for _, patch := range k.Patches {
		for i, document := range patch.Body.Old {
			if document != nil {
				for _, target := range targetsOf(k, patch, document, objects) {
					m.patch(patch, i, target)
				}
			}
		}
		objects = slices.DeleteFunc(objects, func(f *followed) bool { return f.old == nil })
	}
	for _, reference := range k.References {
		for _, f := range objects {
			if f.new != nil && selects(k, reference.Selector.Old, f) {
				reference.IsApplied, reference.Selector.New = true, retargeted(reference.Selector.New, f.state)
				for _, path := range reference.Paths {
					if path.New == path.Old {
						path.New = kustomize.RenamedFieldPath(path.Old, f.renames)
					}
				}
			}
		}
	}
	return objects
}

// patch takes an object through one document of a patch.
func (m *Migrator) patch(patch *kustomize.Patch, i int, f *followed) {
	body, before := patch.Body, f.state
	patched, err := kustomize.Apply(body.Old[i], before.old)
	if err != nil {
		return
	}
	f.state = m.stateOf(patched, f.source)
	if !slices.Contains(m.applied[f.source], patch) {
		m.applied[f.source] = append(m.applied[f.source], patch)
	}
	wasApplied := m.isApplied[body]
	m.isApplied[body], patch.Applied[i] = true, true
	if before.new == nil || f.new == nil && patched != nil {
		m.doubtful[body] = true
		return
	}
	if patch.Target != nil {
		patch.Target.New = retargeted(patch.Target.New, before)
	}
	next, fits := body.New[i], false
	migrate := func(obj object.Object) state { return m.stateOf(obj, f.source) }
	switch old := body.Old[i].(type) {
	case []any:
		next, fits = migratedOperations(old, body.New[i], before, f.state, migrate)
	case map[string]any:
		current, _ := body.New[i].(map[string]any)
		next, fits = migratedMerge(old, current, before, f.state, migrate)
	}
	if !fits || wasApplied && len(body.Old) == 1 && !object.Equal(next, body.New[i]) {
		m.doubtful[body] = true
	}
	body.New[i] = next
}

// leadsTo reports whether a patch makes want of an object.
func leadsTo(patch any, from, want object.Object) bool {
	got, err := kustomize.Apply(patch, from)
	return err == nil && object.Equal(got, want)
}

// Applied returns the patches that an object has met.
func (m *Migrator) Applied(source kustomize.Source) []*kustomize.Patch { return m.applied[source] }

// IsDoubtful reports a patch that may be wrong for one of its objects.
func (m *Migrator) IsDoubtful(patch *kustomize.Patch) bool { return m.doubtful[patch.Body] }
