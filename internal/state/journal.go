package state

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

const (
	// A journal is at most journalParts Secrets. Each batch rewrites the open one whole, and etcd keeps every revision
	// until it compacts, so the parts start small: the nth is closed at n times partStep.
	journalParts = 64
	partStep     = 6 << 10
	// batchBytes bounds a batch before compression, so that it fits in a Secret however badly it compresses.
	batchBytes = 512 << 10
)

// Edit is the record of one write, made before it. The write may never have happened.
type Edit struct {
	// Step is the index that the step had then, and Hash what it is known by. The first release wrote no Hash.
	Step       int         `json:"step"`
	Hash       string      `json:"hash,omitempty"`
	APIVersion string      `json:"apiVersion"`
	Kind       string      `json:"kind"`
	Namespace  string      `json:"namespace,omitempty"`
	Name       string      `json:"name"`
	UID        string      `json:"uid"`
	Fields     []FieldEdit `json:"fields"`
	// Confidential says that the object may hold a Secret's value, so that errors must not quote it.
	Confidential bool `json:"confidential,omitempty"`
	// Landed and Unmade hold the numbers, from 0, of earlier lines whose write is known to have been made, and not to
	// have been. A line that has no uid says only that. The first release wrote neither.
	Landed []int `json:"landed,omitempty"`
	Unmade []int `json:"unmade,omitempty"`
	// Made holds objects that earlier writes have created. After a kill, some may be missing.
	Made []Made `json:"made,omitempty"`

	// Verb is that of the step, and is empty for an edit. The line of a create has only the object's name.
	Verb string `json:"verb,omitempty"`
	// Deleted is the whole of an object that went with nothing of ours in its place.
	Deleted object.Object `json:"deleted,omitempty"`
	// Into is the type of a replacement. Fields then says how that differs, and ManagedFields who owned the original.
	Into          *Type `json:"into,omitempty"`
	ManagedFields []any `json:"managedFields,omitempty"`
	// Owners are its ownerReferences, which those entries know by uid.
	Owners []any `json:"ownerReferences,omitempty"`
	// Children are the kinds that follow a move.
	Children []Type `json:"children,omitempty"`
	// IsChild marks a line which says only that a child followed, so that there is a line for each change.
	IsChild bool `json:"child,omitempty"`
}

// Made is an object that the migration has created, so that it is not taken for a later one of its name.
type Made struct {
	Type
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	UID       string `json:"uid"`
}

// Key is that of the object.
func (m Made) Key() object.Key {
	return object.Key{GroupKind: schema.GroupKind{Group: object.Group(m.APIVersion), Kind: m.Kind}, Namespace: m.Namespace, Name: m.Name}
}

func (e Edit) hasOutcomes() bool { return len(e.Landed)+len(e.Unmade)+len(e.Made) > 0 }

// Type is a kind at one version.
type Type struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

// FieldEdit is what a write did to one field.
type FieldEdit struct {
	Path    string `json:"path"`
	Old     any    `json:"old,omitempty"`
	New     any    `json:"new,omitempty"`
	Added   bool   `json:"added,omitempty"`
	Removed bool   `json:"removed,omitempty"`
	// Implied marks a field that the server added along with the others.
	Implied bool `json:"implied,omitempty"`
	// Within is in lines of the first release, whose paths go into lists by index. It maps the path of the name of
	// each item on the way to that name. Now a list is recorded whole.
	Within map[string]string `json:"within,omitempty"`

	// landed says that a later line confirms the write.
	landed bool
	// superseded says that a later line shows the write not to be in effect, so that another value is no surprise.
	superseded bool
}

// Journal holds the edits of one migration, as lines of JSON. It is safe for concurrent use.
type Journal struct {
	client  *kube.Client
	home    Home
	version uint64

	// writing is held while a batch is saved. Edits that arrive meanwhile make up the next one.
	writing sync.Mutex
	parts   []record
	failed  error

	mu      sync.Mutex
	waiting [][]byte
	// queued and saved count lines, those of earlier attempts too.
	queued, saved int
	// open holds, by uid, the number of each line whose write is on its way.
	open map[string]int
	// untold holds the outcomes that the next line is to carry.
	untold Edit
	// hasWholeObjects says that a line has a Verb.
	hasWholeObjects bool
}

func (h Home) journalName(version uint64, part int) string {
	return fmt.Sprintf("%s-journal-%d-%d", h.Name, version, part)
}

// JournalPermissions returns the verbs on the Secrets of a migration's journal.
func (h Home) JournalPermissions(version uint64, verbs ...string) []rbac.Permission {
	var list []rbac.Permission
	for part := range journalParts {
		list = append(list, rbac.On(kube.Secrets.GroupResource(), h.Namespace, h.journalName(version, part), verbs...)...)
	}
	return list
}

// OpenJournal reads the journal of a migration. One that does not exist yet is empty.
func OpenJournal(ctx context.Context, client *kube.Client, home Home, version uint64) (*Journal, error) {
	j := &Journal{client: client.Urgent(), home: home, version: version, open: map[string]int{}}
	for len(j.parts) < journalParts {
		part, err := home.readRecord(ctx, client, home.journalName(version, len(j.parts)))
		if err != nil {
			return nil, fmt.Errorf("reading the journal: %w", err)
		}
		if !part.exists() {
			break
		}
		data, err := part.unpack()
		if err != nil {
			return nil, err
		}
		j.parts, j.saved = append(j.parts, part), j.saved+bytes.Count(data, []byte("\n"))
	}
	j.queued = j.saved
	return j, nil
}

func isJournalled(m object.Mutation) bool { return m.Before != nil && m.After != nil && !m.FollowUp }

// RecordMutation returns once a Mutation is saved, if undo needs it. step holds what the line is to say of its step.
func (j *Journal) RecordMutation(ctx context.Context, step Edit, m object.Mutation) error {
	line, isNeeded, err := lineOf(step, m)
	if err != nil || !isNeeded {
		return err
	}
	if err := j.Record(ctx, line); err != nil {
		return fmt.Errorf("journalling its change: %w", err)
	}
	return nil
}

// NoteOutcome notes whether the write of a recorded Mutation landed. The next line saves that, or else Flush.
func (j *Journal) NoteOutcome(m object.Mutation, landed bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if made := m.After; m.Before == nil && landed {
		j.untold.Made = append(j.untold.Made, Made{Type{made.APIVersion(), made.Kind()}, made.Namespace(), made.Name(), made.UID()})
	}
	number, isOpen := j.open[m.Before.UID()]
	if !isOpen || !isJournalled(m) {
		return
	}
	delete(j.open, m.Before.UID())
	if landed {
		j.untold.Landed = append(j.untold.Landed, number)
	} else {
		j.untold.Unmade = append(j.untold.Unmade, number)
	}
}

// Flush returns once the outcomes so far are saved. If it cannot, an undo goes by the objects, as after a kill.
func (j *Journal) Flush(ctx context.Context) {
	// While a batch is being saved, other lines may come that carry them.
	j.writing.Lock()
	defer j.writing.Unlock()
	j.mu.Lock()
	if j.untold.hasOutcomes() {
		j.queue(j.untold)
	}
	turn := j.queued
	j.mu.Unlock()
	if err := j.saveUpTo(ctx, turn); err != nil {
		j.client.Log.Debug("the journal lacks the outcome of its last writes", "cause", err.Error())
	}
}

// Record returns once a line is saved.
func (j *Journal) Record(ctx context.Context, edit Edit) error {
	if line := object.JSON(edit); len(line) > batchBytes && len(pack(line)) > maxRecord {
		return fault.Refusedf("its change is too large for the journal. Take `undo: true` out of the migration, and use --backup")
	}
	j.mu.Lock()
	j.queue(edit)
	turn := j.queued
	j.mu.Unlock()

	j.writing.Lock()
	defer j.writing.Unlock()
	return j.saveUpTo(ctx, turn)
}

// queue needs mu to be held.
func (j *Journal) queue(edit Edit) {
	edit.Landed, edit.Unmade, edit.Made = j.untold.Landed, j.untold.Unmade, j.untold.Made
	// A line of outcomes names the same step and kind, so that the first release passes over it.
	j.untold = Edit{Step: edit.Step, Hash: edit.Hash, APIVersion: edit.APIVersion, Kind: edit.Kind, Namespace: edit.Namespace}
	j.waiting = append(j.waiting, append(object.JSON(edit), '\n'))
	if edit.Verb == "" {
		j.open[edit.UID] = j.queued
	} else { // Whether such a write was made shows in the cluster.
		j.hasWholeObjects = true
	}
	j.queued++
}

// saveUpTo needs writing to be held.
func (j *Journal) saveUpTo(ctx context.Context, turn int) error {
	for j.saved < turn {
		if j.failed != nil {
			return j.failed
		}
		batch, count := j.takeBatch()
		j.failed = j.append(ctx, pack(batch))
		if j.failed == nil {
			j.saved += count
		}
	}
	return nil
}

func (j *Journal) takeBatch() (batch []byte, count int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for count < len(j.waiting) && (count == 0 || len(batch)+len(j.waiting[count]) <= batchBytes) {
		batch = append(batch, j.waiting[count]...)
		count++
	}
	j.waiting = slices.Delete(j.waiting, 0, count)
	return batch, count
}

func (j *Journal) append(ctx context.Context, packed []byte) error {
	if last := len(j.parts) - 1; last < 0 || len(j.parts[last].packed)+len(packed) > len(j.parts)*partStep {
		if len(j.parts) == journalParts {
			return fault.Fatalf("the journal is full at %d Secrets, so no more is written. Either `upgrade undo %d`, "+
				"or take `undo: true` out of the migration and run again with --backup", journalParts, j.version)
		}
		j.parts = append(j.parts, j.home.emptyRecord(j.home.journalName(j.version, len(j.parts))))
	}
	part := &j.parts[len(j.parts)-1]
	j.mu.Lock()
	if j.hasWholeObjects {
		part.format = wholeObjects
	}
	j.mu.Unlock()
	return part.write(ctx, j.client, slices.Concat(part.packed, packed))
}

// Edits returns every line, the oldest first.
func (j *Journal) Edits() (edits []Edit, err error) {
	for _, part := range j.parts {
		data, err := part.unpack()
		if err != nil {
			return nil, err
		}
		for line := range bytes.Lines(data) {
			var edit Edit
			if kjson.Unmarshal(line, &edit) != nil {
				return nil, part.damaged()
			}
			edits = append(edits, edit)
		}
	}
	return edits, nil
}

// Remove deletes the journal, from the end, so that what a kill leaves of it is still found.
func (j *Journal) Remove(ctx context.Context) error {
	for i := range slices.Backward(j.parts) {
		if err := j.parts[i].remove(ctx, j.client); err != nil {
			return err
		}
	}
	j.parts = nil
	return nil
}
