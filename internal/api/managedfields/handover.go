package managedfields

import (
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/upgrade/upgrade/internal/api/object"
)

// Handover takes from an editor the fields that the server gave it for an edit. Each goes to whoever owned the value
// that it was made from. A value that is new goes to nobody, so that it is not kept alive once its next owner drops it.
type Handover struct {
	editor string
	// former holds the entries as they were before the edit.
	former  []object.Object
	mapping *Mapping
	// taken is what the editor owned after it.
	taken *fieldpath.Set
}

func (h *Handover) isEditor(entry object.Object) bool {
	return entry.Text("manager") == h.editor && !IsApply(entry)
}

// fieldsOfEditor returns what the editor owns at the object's own version.
func (h *Handover) fieldsOfEditor(obj object.Object) (*fieldpath.Set, error) {
	all := fieldpath.NewSet()
	for _, entry := range entriesAt(obj, obj.APIVersion()) {
		if h.isEditor(entry) {
			set, err := parse(entry)
			if err != nil {
				return nil, err
			}
			all = all.Union(set)
		}
	}
	return all, nil
}

// Edited works out the Handover after an edit. Before has the entries that were sent, and After those of the answer.
// It is nil if the editor has gained nothing.
func (r Reshape) Edited(editor string) (_ *Handover, err error) {
	h := &Handover{editor: editor}
	h.former = slices.DeleteFunc(entriesAt(r.Before, r.After.APIVersion()), h.isEditor)
	if h.taken, err = h.fieldsOfEditor(r.After); err != nil || h.taken.Empty() {
		return nil, err
	}
	var targets []member
	after := newFinder(r.After)
	for _, owned := range pathsOf(h.taken.Leaves()) {
		if m, ok := after.find(owned); ok {
			targets = append(targets, m)
		}
	}
	// With no webhook, the annotation's version may differ and its paths still hold.
	if h.mapping, err = r.mapping(r.After.APIVersion(), h.former, lastApplied(r.After), targets, false); err != nil {
		return nil, err
	}
	return h, nil
}

// Apply returns the object with the fields handed over. It leaves those that someone else has taken meanwhile.
func (h *Handover) Apply(obj object.Object) (object.Object, error) {
	still, err := h.fieldsOfEditor(obj)
	if err != nil {
		return nil, err
	}
	taken, now := h.taken.Difference(still), newFinder(obj)
	entries := slices.DeleteFunc(Entries(obj), func(entry object.Object) bool { return h.isEditor(entry) && entry.APIVersion() == obj.APIVersion() })
	for i, former := range h.former {
		gained := h.mapping.shifts[i].gained.Difference(taken)
		at := slices.IndexFunc(entries, func(entry object.Object) bool { return sameIdentity(entry, former) })
		if gained.Empty() || at < 0 && slices.ContainsFunc(entries, func(entry object.Object) bool { return isSameApplier(entry, former) }) {
			continue
		}
		if at < 0 { // The edit took its last field.
			at, entries = len(entries), append(entries, former.Without(object.Keys("fieldsV1")))
		}
		set, err := parse(entries[at])
		if err != nil {
			return nil, err
		}
		// The server takes no path from an entry that was relabelled from a version which had it.
		dead := fieldpath.NewSet()
		for _, owned := range pathsOf(h.mapping.shifts[i].lost) {
			if _, there := now.find(owned); !there {
				dead.Insert(owned)
			}
		}
		if entries[at], err = withFields(entries[at], set.Difference(dead).Union(gained)); err != nil {
			return nil, err
		}
	}
	if len(entries) == 0 { // With none left, the server would stop tracking.
		return obj, nil
	}
	if obj = With(obj, entries); h.mapping.declared != nil {
		obj = h.mapping.declared.redeclare(obj)
	}
	return obj, nil
}

// isSameApplier reports two entries of which the server keeps one, whatever their versions.
func isSameApplier(a, b object.Object) bool {
	return IsApply(a) && sameIdentity(a, b.With(object.Keys("apiVersion"), a.APIVersion()))
}
