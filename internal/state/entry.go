package state

import (
	"slices"
	"time"

	"github.com/upgrade/upgrade/pkg/report"
)

// Entry is the record of one migration.
type Entry struct {
	Version uint64 `json:"-"`
	Name    string `json:"name"`
	// State is running, failed, applied or undone.
	State report.State `json:"state"`
	// By is "baseline" or "mark" for a migration that counts as applied without having run.
	By    string `json:"by,omitempty"`
	Phase string `json:"phase,omitempty"`
	// Params holds a hash of each param's value, by name, until the migration is applied.
	Params map[string]string `json:"params,omitempty"`
	// Scope holds the namespaces of the latest attempt, and is empty for the whole cluster.
	// Covered holds those that earlier attempts finished.
	Scope   []string `json:"scope,omitempty"`
	Covered []string `json:"covered,omitempty"`
	// Undo says that the migration keeps a journal.
	Undo  bool        `json:"undo,omitempty"`
	Steps []StepEntry `json:"steps"`
	// Reversed counts the Reversals that an unfinished undo is through with. Reverted is the first release's count,
	// which goes by the steps' indexes.
	Reversed int `json:"reversed,omitempty"`
	Reverted int `json:"reverted,omitempty"`

	Attempts   int       `json:"attempts,omitempty"`
	StartedAt  time.Time `json:"startedAt,omitzero"`
	FinishedAt time.Time `json:"finishedAt,omitzero"`
	Tool       string    `json:"tool"`
	Error      string    `json:"error,omitempty"`
}

// StepEntry is the record of one step.
type StepEntry struct {
	Hash    string `json:"hash"`
	Verb    string `json:"verb"`
	Target  string `json:"target"`
	Done    bool   `json:"done,omitempty"`
	Matched int    `json:"matched,omitempty"`
	Changed int    `json:"changed,omitempty"`
	Failed  int    `json:"failed,omitempty"`
}

// Finished returns the namespaces in which the migration is applied, or all if it is so in the whole cluster.
func (e Entry) Finished() (namespaces []string, all bool) {
	if e.State != report.Applied {
		return e.Covered, false
	}
	namespaces = slices.Concat(e.Covered, e.Scope)
	slices.Sort(namespaces)
	return slices.Compact(namespaces), len(e.Scope) == 0
}

// AppliedIn reports whether the migration is applied in all these namespaces. None stands for the whole cluster.
func (e Entry) AppliedIn(scope []string) bool {
	finished, all := e.Finished()
	return all || len(scope) > 0 && !slices.ContainsFunc(scope, func(namespace string) bool { return !slices.Contains(finished, namespace) })
}
