// Package state owns what upgrade stores: the ledger, the lock, intent records, journals and backups.
// Every later release must open what this one stores, so fields are added and never renamed.
package state

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/pkg/report"
)

const (
	// format numbers the ledger, the intent records and the journals alike. A part of a journal has wholeObjects instead
	// once it holds a line of another verb than edit, which the first release would misread.
	format       = 1
	wholeObjects = 2

	formatKey     = "format"
	sinceKey      = "since"
	holderKey     = "holder"
	entryPrefix   = "migration."
	storagePrefix = "storage."
)

// WritePermissions are those that a Ledger needs to be written.
func (h Home) WritePermissions() []rbac.Permission {
	return rbac.On(kube.ConfigMaps.GroupResource(), h.Namespace, h.LedgerName(), "get", "create", "update")
}

// put creates an object, or replaces it if it has a resourceVersion.
func put(ctx context.Context, client *kube.Client, r kube.Resource, obj object.Object) (kube.Item, error) {
	if obj.ResourceVersion() == "" {
		return client.Create(ctx, r, obj, kube.Write{})
	}
	return client.Update(ctx, r, obj)
}

// checkFormat refuses a record that this release cannot read whole.
func checkFormat(record object.Object, text string, newest int) error {
	number, err := strconv.Atoi(text)
	switch {
	case err != nil || number < 1:
		return fault.Fatalf("%s was not written by upgrade: it has no format number. Choose another --name, or remove it", record)
	case number > newest:
		return fault.Fatalf("%s has format %d, and this release of upgrade reads up to %d. Use a newer release", record, number, newest)
	}
	return nil
}

// Ledger is the history of a set, in a ConfigMap with one key for each migration. It is safe for concurrent use.
type Ledger struct {
	client *kube.Client
	holder string

	mu sync.Mutex
	// stored is the ConfigMap with any changes made since, and with the keys that this release does not know.
	stored  object.Object
	entries map[uint64]Entry
}

// Read reads the ledger of a set. One that does not exist yet is empty.
func Read(ctx context.Context, client *kube.Client, home Home) (*Ledger, error) {
	item, err := client.Get(ctx, kube.ConfigMaps, home.Namespace, home.LedgerName())
	if err != nil {
		return nil, fmt.Errorf("reading the ledger: %w", err)
	}
	if !item.Exists() {
		item.Object = home.blank(kube.ConfigMaps, home.LedgerName()).With(object.Keys("data", formatKey), strconv.Itoa(format))
	}
	l, err := parse(item.Object)
	if err == nil {
		l.client = client.Urgent()
	}
	return l, err
}

func parse(stored object.Object) (*Ledger, error) {
	if err := checkFormat(stored, stored.Text("data", formatKey), format); err != nil {
		return nil, err
	}
	l := &Ledger{stored: stored, entries: map[uint64]Entry{}}
	for key := range stored.Map("data") {
		number, isEntry := strings.CutPrefix(key, entryPrefix)
		if !isEntry {
			continue
		}
		var entry Entry
		version, err := strconv.ParseUint(number, 10, 64)
		err = cmp.Or(err, json.Unmarshal([]byte(stored.Text("data", key)), &entry))
		// A run would pass over a migration in any other state, and exit 0.
		if err == nil && !slices.Contains([]report.State{report.Running, report.Failed, report.Applied, report.Undone}, entry.State) {
			err = fmt.Errorf("its state %.40q is not known", entry.State)
		}
		if err != nil {
			return nil, fault.Refusedf("%s: the entry %s is damaged: %w. Mend it, or remove that key and use `upgrade mark`", stored, key, err)
		}
		entry.Version = version
		l.entries[version] = entry
	}
	return l, nil
}

// HasHistory reports whether a migration has ever been recorded. A ledger may exist for checkpoints alone.
func (l *Ledger) HasHistory() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.stored.Text("data", sinceKey) != ""
}

// Entry returns the entry of a migration. It is zero if there is none.
func (l *Ledger) Entry(version uint64) Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	entry := l.entries[version]
	entry.Steps = slices.Clone(entry.Steps)
	return entry
}

// Entries returns all entries, in order. They must not be changed.
func (l *Ledger) Entries() []Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.SortedFunc(maps.Values(l.entries), func(a, b Entry) int { return cmp.Compare(a.Version, b.Version) })
}

func entryPath(version uint64) object.Path {
	return object.Keys("data", entryPrefix+strconv.FormatUint(version, 10))
}

// Set replaces the entry of a migration, in memory. Nothing is ever appended, so retries do not grow the ledger.
func (l *Ledger) Set(entry Entry) {
	const maxError = 1000
	entry.Error, entry.Steps = fault.Cut(entry.Error, maxError), slices.Clone(entry.Steps)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stored.Text("data", sinceKey) == "" {
		l.stored = l.stored.With(object.Keys("data", sinceKey), time.Now().UTC().Format(time.RFC3339))
	}
	l.entries[entry.Version] = entry
	l.stored = l.stored.With(entryPath(entry.Version), string(object.JSON(entry)))
}

// Remove forgets a migration, in memory.
func (l *Ledger) Remove(version uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.entries, version)
	l.stored = l.stored.Without(entryPath(version))
}

// Checkpoint returns the note that an unfinished rewrite of a CRD left, or "".
func (l *Ledger) Checkpoint(crd string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.stored.Text("data", storageKey(crd))
}

// SaveCheckpoint saves a note on a CRD, or with "" removes it.
func (l *Ledger) SaveCheckpoint(ctx context.Context, crd, note string) error {
	if note == l.Checkpoint(crd) {
		return nil
	}
	l.mu.Lock()
	path := object.Keys("data", storageKey(crd))
	if l.stored = l.stored.Without(path); note != "" {
		l.stored = l.stored.With(path, note)
	}
	l.mu.Unlock()
	return l.Save(ctx)
}

func storageKey(crd string) string {
	key := storagePrefix + crd
	return key[:min(len(key), validation.DNS1123SubdomainMaxLength)]
}

// Claim makes holder the ledger's only writer: its next save changes the resourceVersion,
// and an earlier holder who then tries to save finds another name there.
func (l *Ledger) Claim(holder string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.holder = holder
}

// Save writes the ledger. It fails with ErrLockLost if another runner has written it since it was read.
func (l *Ledger) Save(ctx context.Context) error {
	const tries = 10
	l.mu.Lock()
	defer l.mu.Unlock()
	for range tries {
		saved, err := put(ctx, l.client, kube.ConfigMaps, l.stored.With(object.Keys("data", holderKey), l.holder))
		if err == nil {
			l.stored = saved.Object
			return nil
		}
		if !kube.IsConflict(err) {
			return fmt.Errorf("saving the ledger, %s: %w", l.stored, err)
		}
		// Our own write may have landed unanswered, or someone may have added a label.
		now, err := l.client.Get(ctx, kube.ConfigMaps, l.stored.Namespace(), l.stored.Name())
		if err != nil {
			return fmt.Errorf("reading the ledger: %w", err)
		}
		if now.Text("data", holderKey) != l.holder {
			break
		}
		l.stored = now.With(object.Keys("data"), l.stored["data"])
	}
	return fmt.Errorf("someone else wrote the ledger: %w", ErrLockLost)
}
