package state

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/yamlfile"
)

// This file reads a backup.

const notePrefix = "# upgrade: "

// note heads a document of a backup, with what a manifest has no place for. The first release wrote none.
type note struct {
	UID string `json:"uid"`
	// Size is sizeOf the document, so that one which is cut short shows.
	Size int `json:"size"`
	// IsRepeat says that the write for which the object was saved before was not made.
	IsRepeat      bool   `json:"repeat,omitempty"`
	WasDeleted    bool   `json:"deleted,omitempty"`
	Replacement   *Type  `json:"replacement,omitempty"`
	Set           string `json:"set,omitempty"`
	SetNamespace  string `json:"setNamespace,omitempty"`
	ManagedFields []any  `json:"managedFields,omitempty"`
}

// sizeOf adds up the lengths of an object's values. Wherever its YAML is cut, the sum is less: a key with nothing
// after it holds null, which does not count.
func sizeOf(obj object.Object) (size int) {
	for _, leaf := range object.Leaves(nil, map[string]any(obj)) {
		if leaf.Value != nil {
			size += 1 + len(fmt.Sprint(leaf.Value))
		}
	}
	return size
}

// String writes JSON that is safe in a comment: YAML has more line breaks than JSON, and forbids some characters.
func (n note) String() string {
	data, _ := json.Marshal(n) //nolint:errchkjson // It was JSON a moment ago.
	var text strings.Builder
	for _, r := range string(data) {
		if r > unicode.MaxASCII-1 && r <= 0xffff {
			text.WriteString(`\u` + strings.TrimPrefix(strconv.FormatInt(0x10000+int64(r), 16), "1"))
		} else {
			text.WriteRune(r)
		}
	}
	return text.String()
}

// Saved is an object as it was before a command changed it.
type Saved struct {
	// Views together are all of it, the oldest version first. They are as Creatable leaves them.
	Views []object.Object
	// UID and ManagedFields are empty in a backup of the first release.
	UID           string
	ManagedFields []any
	// WasDeleted says that it was saved for a delete. It is false in a backup of the first release.
	WasDeleted bool
	// Replacement is set if it was saved for a move or a recreate. Home is that of the run, if that had one.
	Replacement *Type
	Home        Home
	// Position is its place in the file, and Flaw says why it cannot be put back, if the file tells.
	Position string
	Flaw     error
}

// Key is that of the object.
func (s Saved) Key() object.Key { return s.Views[0].Key() }

// Saved returns the object of a line that has one.
func (e Edit) Saved() Saved {
	return Saved{Views: []object.Object{Creatable(e.Deleted)}, UID: e.UID, ManagedFields: e.Deleted.ManagedFields(), WasDeleted: true}
}

// ReadBackups returns each object of some files once, as it was saved first. A later copy is from a later attempt,
// which may have found it half migrated.
func ReadBackups(paths []string, stdin io.Reader, findings *fault.Findings) (all []Saved, err error) {
	files, err := yamlfile.Load(paths, stdin)
	if err != nil {
		return nil, err
	}
	index := map[object.Key]int{}
	for _, file := range files {
		if len(file.Skipped) > 0 && (len(file.Objects) > 0 || len(strings.TrimSpace(string(file.Data))) > 0) {
			return nil, fault.Usagef("%s: this is not what --backup writes: %s", file.Skipped[0].Path, file.Skipped[0].Reason)
		}
		for rest := file.Objects; len(rest) > 0; {
			saved, isRepeat, err := nextSaved(rest)
			if err != nil {
				return nil, err
			}
			rest = rest[len(saved.Views):]
			switch i, isKnown := index[saved.Key()]; {
			case !isKnown:
				index[saved.Key()], all = len(all), append(all, saved)
			case isRepeat || all[i].Flaw != nil:
				all[i] = saved
			case !slices.EqualFunc(saved.Views, all[i].Views, func(a, b object.Object) bool { return object.Equal(a, b) }):
				findings.Warn("saved-twice", saved.Views[0].String(), "", "it was saved more than once, and the first copy is the one to put back. To have another, delete those before it")
			}
		}
	}
	return all, nil
}

// nextSaved takes the first document, and those after it that are other views of the same object.
func nextSaved(documents []yamlfile.Found) (saved Saved, isRepeat bool, err error) {
	for i, found := range documents {
		obj := found.Object
		var n note
		if text, has := strings.CutPrefix(found.Comment, notePrefix); has && kjson.Unmarshal([]byte(text), &n) != nil {
			return saved, false, fault.Usagef("%s: the comment above this object is damaged. Without it, the object is put back with no field managers", found.Position)
		}
		if obj.Name() == "" {
			return saved, false, fault.Usagef("%s: the object has no name, so the file may be cut short here. Take that document out", found.Position)
		}
		isSeen := func(view object.Object) bool { return view.APIVersion() == obj.APIVersion() }
		if i > 0 && (obj.Key() != saved.Key() || slices.ContainsFunc(saved.Views, isSeen) || n.UID != saved.UID || n.ManagedFields != nil) {
			break
		}
		if i == 0 {
			saved, isRepeat = Saved{UID: cmp.Or(n.UID, obj.UID()), ManagedFields: n.ManagedFields, Position: found.Position}, n.IsRepeat
			saved.WasDeleted, saved.Replacement, saved.Home = n.WasDeleted, n.Replacement, Home{Namespace: n.SetNamespace, Name: n.Set}
		}
		if sizeOf(obj) < n.Size {
			saved.Flaw = fault.Refusedf("%s holds less than was saved, so the file may be cut short. If you edited it, set `size` to 0 in the comment above it", found.Position)
		}
		saved.Views = append(saved.Views, obj.Unassigned().Without(object.Keys("metadata", "managedFields")).FoldStringData())
	}
	return saved, isRepeat, nil
}
