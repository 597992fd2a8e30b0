package runner

import (
	"context"
	"fmt"
	"slices"

	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/state"
)

// checkAbandoned refuses to drop a move or a recreate that an earlier attempt left with an object half replaced.
// kept holds the steps that are still to run.
func (s *session) checkAbandoned(ctx context.Context, last state.Entry, kept []state.StepEntry) error {
	for _, begun := range last.Steps {
		isKept := slices.ContainsFunc(kept, func(step state.StepEntry) bool { return step.Verb == begun.Verb && step.Target == begun.Target })
		if begun.Done || isKept || !spec.Verb(begun.Verb).Replaces() {
			continue
		}
		err := state.CheckFinished(ctx, s.client, s.Home, begun.Target)
		// The permissions that were printed for the set without that step do not reach the records.
		if kube.IsForbidden(err) {
			s.warnOfIntents(last, begun)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// warnOfAbandoned reports each migration that stopped in a move or a recreate, and that the set lacks.
// That is no error, since a rollback must not fail on what the newer release left.
func (r *Runner) warnOfAbandoned(h history) {
	for _, s := range h {
		i := slices.IndexFunc(s.entry.Steps, func(step state.StepEntry) bool { return !step.Done })
		if s.Migration == nil && i >= 0 && spec.Verb(s.entry.Steps[i].Verb).Replaces() {
			r.warnOfIntents(s.entry, s.entry.Steps[i])
		}
	}
}

func (r *Runner) warnOfIntents(entry state.Entry, begun state.StepEntry) {
	r.Findings.Warn("intents-unchecked", fmt.Sprintf("migration %d (%s)", entry.Version, entry.Name), "", fmt.Sprintf(
		"its %s of %s is unfinished, and this command does not finish it. Check that no Secret %s-intent-N is left in %s: one may be an object's only copy",
		begun.Verb, begun.Target, r.Home.Name, r.Home.Namespace))
}
