package runner

import (
	"context"
	"fmt"
	"slices"

	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/ledger"
	"github.com/upgrade/upgrade/internal/migration"
)

// checkAbandoned refuses to drop a move or a recreate that an earlier attempt left with an object half replaced.
// kept holds the steps that are still to run.
func (s *session) checkAbandoned(ctx context.Context, last ledger.Entry, kept []ledger.StepEntry) error {
	for _, begun := range last.Steps {
		isKept := slices.ContainsFunc(kept, func(step ledger.StepEntry) bool { return step.Verb == begun.Verb && step.Target == begun.Target })
		if begun.Done || isKept || !migration.Verb(begun.Verb).Replaces() {
			continue
		}
		err := ledger.CheckFinished(ctx, s.client, s.Home, begun.Target)
		// The rights that were printed for the set without that step do not reach the records.
		if kube.IsForbidden(err) {
			s.Findings.Warn("intents-unchecked", fmt.Sprintf("migration %d (%s)", last.Version, last.Name), "", fmt.Sprintf(
				"an unfinished %s was taken out of it. Check that no Secret %s-intent-N is left in %s: one may be an object's only copy",
				begun.Verb, s.Home.Name, s.Home.Namespace))
		} else if err != nil {
			return err
		}
	}
	return nil
}
