package managedfields

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
)

// shift is what one owner gains and loses.
type shift struct {
	gained, lost *fieldpath.Set
	// open holds the paths that it owned and whose new place is not known.
	open []object.Path
}

// Mapping takes the entries at one apiVersion through a Reshape. It holds no value.
type Mapping struct {
	apiVersion string
	// shifts has one for each entry. declared is that of the last-applied annotation, if anything in it moves.
	shifts   []shift
	declared *shift
	// Sticky holds the places that an apply at the former version can no longer remove, or remove a part of.
	Sticky []object.Path
	// FitsShape says that it also fits other objects of the same Shape.
	FitsShape bool
}

// IsApply reports an entry of server-side apply.
func IsApply(entry object.Object) bool { return entry.Text("operation") == "Apply" }

func entriesAt(obj object.Object, apiVersion string) []object.Object {
	return slices.DeleteFunc(Entries(obj), func(entry object.Object) bool { return entry.APIVersion() != apiVersion })
}

// setsOf returns the fields of some entries and, last, those of them that the last-applied annotation has.
func setsOf(entries []object.Object, manifest object.Object) (sets []*fieldpath.Set, err error) {
	if len(entries) >= maxOwners {
		return nil, fmt.Errorf("it has %d managedFields entries at one version, too many to follow", len(entries))
	}
	sets = make([]*fieldpath.Set, len(entries))
	for i, entry := range entries {
		if sets[i], err = parse(entry); err != nil {
			return nil, err
		}
	}
	if manifest == nil {
		return append(sets, fieldpath.NewSet()), nil
	}
	return append(sets, declared(manifest, sets)), nil
}

// manifestAt returns the last-applied annotation, if it is in the terms of an apiVersion.
func manifestAt(obj object.Object, apiVersion string) object.Object {
	if manifest := lastApplied(obj); manifest.APIVersion() == apiVersion {
		return manifest
	}
	return nil
}

// Shape is the same for objects that have the same members, and the same entries at an apiVersion.
func Shape(obj object.Object, schema *crd.Schema, apiVersion string) [sha256.Size]byte {
	text := []byte(apiVersion)
	entries := entriesAt(obj, apiVersion)
	for _, entry := range entries {
		text = append(text, entry.Text("operation")...)
		text = append(text, object.JSON(entry.Map("fieldsV1").Without(object.Keys("f:metadata", "f:ownerReferences")))...)
	}
	for _, m := range leavesOf(obj, schema) {
		text = append(text, m.owned.String()+"\n"...)
	}
	if manifest := manifestAt(obj, apiVersion); manifest != nil {
		if sets, err := setsOf(entries, manifest); err == nil {
			text = append(text, sets[len(entries)].String()...)
		}
	}
	return sha256.Sum256(text)
}

// Converted maps After's entries at the apiVersion that it was converted from.
func (r Reshape) Converted(apiVersion string) (*Mapping, error) {
	return r.mapping(apiVersion, entriesAt(r.After, apiVersion), manifestAt(r.After, apiVersion), leavesOf(r.After, r.To), true)
}

func (r Reshape) mapping(apiVersion string, entries []object.Object, manifest object.Object, targets []member, converts bool) (*Mapping, error) {
	sets, err := setsOf(entries, manifest)
	if err != nil {
		return nil, err
	}
	t := r.newTracer(targets)
	for i, entry := range entries {
		if IsApply(entry) {
			t.appliers |= 1 << i
		}
	}
	if err := t.trace(sets, converts); err != nil {
		return nil, err
	}
	m := &Mapping{apiVersion: apiVersion, FitsShape: len(t.open) == 0 && !t.isContested()}
	if converts {
		if m.Sticky, err = t.sticky(); err != nil {
			return nil, err
		}
	}
	for i, set := range sets {
		var s shift
		s.gained, s.lost = t.changes(i, set)
		for _, open := range t.open {
			if path := r.From.Pattern(open.Path); open.whole && open.owners&(1<<i) != 0 && !path.Under(s.open) {
				s.open = append(s.open, path)
			}
		}
		if i < len(entries) {
			m.shifts = append(m.shifts, s)
		} else if !s.gained.Difference(set).Empty() && len(s.open) == 0 {
			if r.FromServed {
				s = r.forBothVersions(s, manifest)
			}
			m.declared = &s
		}
	}
	return m, nil
}

// Open returns the owned paths whose new place is not known.
func (m *Mapping) Open() (paths []object.Path) {
	for _, s := range m.shifts {
		paths = append(paths, s.open...)
	}
	return paths
}

// Apply returns the object with the entries at its own apiVersion, and with its last-applied annotation to match.
// An entry that has an open path is left as it is, unless it is forced.
func (m *Mapping) Apply(obj object.Object, force bool) (object.Object, error) {
	entries, shifts := Entries(obj), m.shifts
	for i, entry := range entries {
		if entry.APIVersion() != m.apiVersion {
			continue
		}
		s := shifts[0]
		if shifts = shifts[1:]; len(s.open) > 0 && !force {
			continue
		}
		set, err := parse(entry)
		if err != nil {
			return nil, err
		}
		if now := set.Difference(s.lost).Union(s.gained); !now.Equals(set) {
			if entry, err = withFields(entry, now); err != nil {
				return nil, err
			}
		}
		entries[i] = entry.With(object.Keys("apiVersion"), obj.APIVersion())
	}
	if obj = With(obj, Merged(entries)); m.declared != nil {
		obj = m.declared.redeclare(obj)
	}
	return obj, nil
}
