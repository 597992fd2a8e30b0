package gate

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// LossError says that a write would lose data. One such object stops the whole step: the fault is in
// the webhook or the schema, and the objects that pass may pass by luck.
type LossError struct {
	// Code is that of the finding, and Object names the object.
	Code, Object string
	// The message is What, then the paths, then Cure.
	What, Cure string
	Lost       []object.Leaf
}

func (e *LossError) Error() string {
	return fmt.Sprintf("%s %s.\n%s", e.What, compare.Paths(e.Lost), e.Cure)
}

// Unwrap gives the error its class.
func (e *LossError) Unwrap() error { return fault.Fatalf("data would be lost") }

func (g *Gate) lossError(version string, obj object.Object, lost []object.Leaf) error {
	storage := g.def.Storage()
	e := &LossError{Code: "conversion-loss", Object: obj.String(), Lost: lost, What: fmt.Sprintf("converting %s to %s drops", version, storage)}
	inMetadata := slices.ContainsFunc(lost, func(leaf object.Leaf) bool { return leaf.Path[0].Key == "metadata" })
	if !g.def.HasWebhook() {
		e.Cure = fmt.Sprintf("The schema of %s lacks that, and the CRD has no conversion webhook. Add the field or a webhook; or, if it was renamed, "+
			"move the value while %s is served, by the recipe \"Rename a field with no webhook\" in docs/recipes.md (`renamed` moves no value). "+
			"To let it go, `ignore` it (--ignore)", storage, version)
		return e
	}
	e.Cure = fmt.Sprintf("Fix the webhook (%s), then change anything in the CRD's spec so that the API server forgets its cached conversions", g.def.Webhook())
	if !inMetadata {
		e.Cure += ". If the field is meant to go, `ignore` it"
	}
	return e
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
	for _, leaf := range found.Lost[:min(len(found.Lost), 20)] {
		l.env.Findings.Error(found.Code, found.Object, leaf.Path.Pattern().String(), found.What+" this")
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.count++
	if l.first == nil || found.Object < l.first.Object {
		l.first = found
	}
	if l.count >= enough {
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
	return fault.Fatalf("%s: %s %s%s. %s.\n%s", e.Object, e.What, compare.Paths(e.Lost), others, l.env.WrittenSoFar(), e.Cure)
}
