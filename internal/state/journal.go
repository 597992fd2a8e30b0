package state

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"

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
	// Within maps the path of the name of each list item on the way to that name, so that a reordered list is noticed.
	Within map[string]string `json:"within,omitempty"`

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
	queued  int
	saved   int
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
	j := &Journal{client: client.Urgent(), home: home, version: version}
	for len(j.parts) < journalParts {
		part, err := home.readRecord(ctx, client, home.journalName(version, len(j.parts)))
		if err != nil {
			return nil, fmt.Errorf("reading the journal: %w", err)
		}
		if !part.exists() {
			break
		}
		j.parts = append(j.parts, part)
	}
	return j, nil
}

// RecordMutation returns once a Mutation is saved, if it is an update. step holds what the line is to say of its step.
func (j *Journal) RecordMutation(ctx context.Context, step Edit, m object.Mutation) error {
	if m.Before == nil || m.After == nil || m.FollowUp {
		return nil
	}
	if err := j.Record(ctx, editOf(step, m)); err != nil {
		return fmt.Errorf("journalling its change: %w", err)
	}
	return nil
}

// Record returns once a line is saved.
func (j *Journal) Record(ctx context.Context, edit Edit) error {
	line := append(object.JSON(edit), '\n')
	if len(line) > batchBytes && len(pack(line)) > maxRecord {
		return fault.Refusedf("its change is too large for the journal. Take `undo: true` out of the migration, and use --backup")
	}
	j.mu.Lock()
	j.waiting = append(j.waiting, line)
	j.queued++
	turn := j.queued
	j.mu.Unlock()

	j.writing.Lock()
	defer j.writing.Unlock()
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
