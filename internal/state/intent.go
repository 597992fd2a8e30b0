package state

import (
	"context"
	"fmt"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// intentSlots is how many objects can be replaced at once. The names are fixed so that RBAC can list them.
const intentSlots = 8

// Intent is the record of an object that is being replaced by another.
type Intent struct {
	Original    object.Object `json:"original"`
	Replacement object.Object `json:"replacement"`
	// Deleting is set just before we delete the original. Until then, its going is someone else's doing.
	Deleting bool `json:"deleting,omitempty"`
	// ReplacementUID is set once the replacement exists. From then on, its going is someone else's doing.
	ReplacementUID string `json:"replacementUID,omitempty"`
	// Adopted says that the replacement was there already, made by someone else.
	Adopted bool `json:"adopted,omitempty"`
	// Lacking says that the server did not create all of the replacement. The first release wrote none of the
	// fields from here on.
	Lacking bool `json:"lacking,omitempty"`
	// StatusCopied says that the replacement's status is its controller's from now on.
	StatusCopied bool `json:"statusCopied,omitempty"`
	// LastSeen is the original as the cluster had it, where our write or the garbage collector's made that differ.
	LastSeen object.Object `json:"-"`
}

// storedIntent has only the fields of LastSeen that differ from Original, as a third object might not fit.
type storedIntent struct {
	Intent
	Differences []FieldEdit `json:"lastSeen,omitempty"`
}

// Slot holds at most one intent. It is for one goroutine at a time.
type Slot struct {
	client *kube.Client
	record record
}

func (h Home) intentName(slot int) string { return fmt.Sprintf("%s-intent-%d", h.Name, slot) }

// IntentPermissions are those that Slots needs.
func (h Home) IntentPermissions() []rbac.Permission {
	if h.Name == "" { // A plan of one-off files has no place for them, and needs none.
		return nil
	}
	var list []rbac.Permission
	for slot := range intentSlots {
		list = append(list, rbac.On(kube.Secrets.GroupResource(), h.Namespace, h.intentName(slot), "get", "create", "update", "delete")...)
	}
	return list
}

// Slots reads all the slots of a set.
func Slots(ctx context.Context, client *kube.Client, home Home) ([]*Slot, error) {
	slots := make([]*Slot, intentSlots)
	for i := range slots {
		stored, err := home.readRecord(ctx, client, home.intentName(i))
		if err != nil {
			return nil, fault.Fatal(fmt.Errorf("reading the intent records: %w", err))
		}
		slots[i] = &Slot{client, stored}
	}
	return slots, nil
}

// String names the slot's Secret.
func (s *Slot) String() string { return s.record.stored.String() }

// Used reports whether the slot holds an intent.
func (s *Slot) Used() bool { return s.record.exists() }

// Intent returns what a used slot holds.
func (s *Slot) Intent() (Intent, error) {
	var intent storedIntent
	data, err := s.record.unpack()
	if err == nil && (kjson.Unmarshal(data, &intent) != nil || intent.Original == nil || intent.Replacement == nil) {
		err = s.record.damaged()
	}
	if len(intent.Differences) > 0 {
		intent.LastSeen = intent.Original
	}
	for _, field := range intent.Differences {
		path, pathErr := object.ParsePath(field.Path)
		if pathErr != nil {
			return Intent{}, s.record.damaged()
		}
		intent.LastSeen = intent.LastSeen.Apply([]object.Change{{Path: path, New: field.New, Removed: field.Removed}})
	}
	return intent.Intent, err
}

// Save stores an intent in the slot.
func (s *Slot) Save(ctx context.Context, intent Intent) error {
	stored := storedIntent{Intent: intent}
	if intent.LastSeen != nil {
		for _, change := range object.DiffFields(intent.Original, intent.LastSeen) {
			stored.Differences = append(stored.Differences, FieldEdit{Path: change.Path.String(), New: change.New, Removed: change.Removed})
		}
	}
	packed := pack(object.JSON(stored))
	if len(packed) > maxRecord {
		return fault.Refusedf("it is too large to be saved in a Secret while it is replaced. Make it smaller, or replace it by hand")
	}
	return s.record.write(ctx, s.client, packed)
}

// Clear empties the slot.
func (s *Slot) Clear(ctx context.Context) error { return s.record.remove(ctx, s.client) }

// CheckFinished refuses if an object of a kind is in the middle of its replacement. It is for a run that has no step
// which would finish that.
func CheckFinished(ctx context.Context, client *kube.Client, home Home, kind string) error {
	slots, err := Slots(ctx, client, home)
	if err != nil {
		return err
	}
	for _, slot := range slots {
		if !slot.Used() {
			continue
		}
		intent, err := slot.Intent()
		if err != nil {
			return err
		}
		if original := intent.Original; original.Kind() == kind {
			return fault.Refusedf("%s holds the unfinished replacement of %s, and may be its only copy. Run the step that began it again, "+
				"with %s served; or apply the object from that Secret's record.gz, and then delete the Secret", slot, original, original.APIVersion())
		}
	}
	return nil
}
