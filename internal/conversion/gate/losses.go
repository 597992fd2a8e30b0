package gate

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/verdict"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/pkg/report"
)

// LossError says that a write would lose data. One such object stops the whole step: the fault is in
// the webhook or the schema, and the objects that pass may pass by luck.
type LossError struct {
	// Code is that of the finding, and Object names the object.
	Code, Object string
	// The message is What, then the paths, then Cure.
	What, Cure string
	// Lost is for a write's losses, and Changes for a conversion's.
	Lost    []object.Leaf
	Changes []verdict.Change
}

// paths names the places. Values are left to the findings, as an error is also kept in the ledger and in Events.
func (e *LossError) paths() string {
	leaves := slices.Clone(e.Lost)
	for _, change := range e.Changes {
		leaves = append(leaves, object.Leaf{Path: change.Shown()})
	}
	return compare.Paths(leaves)
}

func (e *LossError) Error() string { return fmt.Sprintf("%s %s.\n%s", e.What, e.paths(), e.Cure) }

// Unwrap gives the error its class.
func (e *LossError) Unwrap() error { return fault.Fatalf("data would be lost") }

// Verb says in a word or three what happens to some values.
func Verb(changes []verdict.Change) string {
	isChanged := func(change verdict.Change) bool { return change.Kind == verdict.Changed }
	switch {
	case !slices.ContainsFunc(changes, func(change verdict.Change) bool { return change.Kind != verdict.Emptied }):
		return "drops an empty value at"
	case !slices.ContainsFunc(changes, isChanged):
		return "drops"
	case slices.ContainsFunc(changes, func(change verdict.Change) bool { return !isChanged(change) }):
		return "drops or changes"
	}
	return "changes"
}

func (g *Gate) lossError(obj object.Object, changes []verdict.Change) error {
	version, storage := changes[0].From, g.def.Storage()
	e := &LossError{Code: "conversion-loss", Object: obj.String(), Changes: changes, What: fmt.Sprintf("converting %s to %s %s", version, storage, Verb(changes))}
	if !g.def.HasWebhook() {
		e.Cure = fmt.Sprintf("The schema of %s lacks that, and the CRD has no conversion webhook. Add the field or a webhook; or, if it was renamed, "+
			"move the value while %s is served, by the recipe \"Rename a field with no webhook\" in docs/recipes.md (`renamed` moves no value). "+
			"To let it go, %s", storage, version, verdict.HowToAccept)
		return e
	}
	e.Cure = fmt.Sprintf("Fix the webhook (%s), then change anything in the CRD's spec so that the API server forgets its cached conversions", g.def.Webhook())
	if !slices.ContainsFunc(changes, func(change verdict.Change) bool { return change.Path[0].Key == "metadata" }) {
		e.Cure += ". If no user would miss it, " + verdict.HowToAccept
	}
	return e
}

// maxPaths bounds the findings about one object.
const maxPaths = 20

// ReportChanges makes a finding of each change that is refused, with its value before and after.
func (e *Env) ReportChanges(code, name string, changes []verdict.Change) {
	seen := map[string]bool{}
	for _, change := range changes {
		e.Draft.Add(change)
		message := fmt.Sprintf("converting %s to %s %s this", change.From, change.To, Verb([]verdict.Change{change}))
		switch change.Kind {
		case verdict.Added:
			message = "converting to " + change.To + " gives this another value each time"
		case verdict.Emptied:
			message += " path"
		}
		if shown := change.Report(false); !seen[shown.Path] && len(seen) < maxPaths {
			seen[shown.Path] = true
			e.Findings.Add(report.Finding{Severity: report.Error, Code: code, Object: name, Path: change.Shown().Pattern().String(),
				Message: message, Cause: string(change.Cause), Paths: []report.PathChange{shown}})
		}
	}
}

// losses gathers the objects that fail the gate.
type losses struct {
	env   *Env
	mu    sync.Mutex
	count int
	first *LossError
}

// enough is how many losses end the gate early. More would tell nothing new.
const enough = 100

var errEnough = errors.New("enough losses were found")

// absorb records a loss. It passes over the refusal of one object, which the write meets again and counts.
func (l *losses) absorb(name string, err error) error {
	found, ok := errors.AsType[*LossError](err)
	if !ok {
		if err == nil || fault.OneObject(err) || fault.IsBusy(err) || errors.Is(err, kube.ErrConflict) || errors.Is(err, kube.ErrGone) {
			return nil
		}
		return fmt.Errorf("%s: %w", name, err)
	}
	for _, leaf := range found.Lost[:min(len(found.Lost), maxPaths)] {
		l.env.Findings.Error(found.Code, found.Object, leaf.Path.Pattern().String(), found.What+" this")
	}
	l.env.ReportChanges(found.Code, found.Object, found.Changes)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.count++
	if l.first == nil || found.Object < l.first.Object {
		l.first = found
	}
	if l.count >= enough && l.env.Draft == nil {
		return errEnough
	}
	return nil
}

// err gives the outcome of a gate whose walk ended with walkErr.
func (l *losses) err(walkErr error) error {
	if l.first == nil {
		return walkErr
	}
	others := ""
	switch {
	case walkErr != nil && l.count > 1:
		others = fmt.Sprintf(", as it does for %d or more other objects", l.count-1)
	case l.count > 1:
		others = ", as it does for " + fault.Count(l.count-1, "other object")
	}
	e := l.first
	repeated := fmt.Sprintf("%s: %s %s%s", e.Object, e.What, e.paths(), others)
	l.env.Findings.Repeats(repeated, "data would be lost")
	return fault.Fatalf("%s. %s.\n%s", repeated, l.env.WrittenSoFar(), e.Cure)
}
