package replace

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// play follows the phases from an intent record to an end. A phase that succeeds changes the record as the real one does.
func play(s seen, outcomes map[phase]outcome) (path []phase) {
	for s.done = begin; s.done != finished && s.done != interrupted && len(path) < 20; path = append(path, s.done) {
		s.done = s.next()
		if s.outcome = outcomes[s.done]; s.outcome != succeeded {
			s.turnedBackBy = s.outcome
			continue
		}
		s.deleting = s.deleting || s.done == deleteOriginal
		s.created = s.created || s.done == createCopy || s.done == createReplacement || s.done == createOriginal
	}
	return path
}

func TestThePhasesOfAReplacement(t *testing.T) {
	type ends = map[phase]outcome
	move, recreate := seen{moves: true}, seen{}
	for name, c := range map[string]struct {
		from     seen
		outcomes ends
		want     []phase
	}{
		"a move":     {move, nil, []phase{createCopy, adoptChildren, deleteOriginal, release, complete, finished}},
		"a recreate": {recreate, nil, []phase{deleteOriginal, release, createReplacement, complete, finished}},

		"a move killed after its delete": {seen{moves: true, deleting: true, created: true}, nil,
			[]phase{recallDelete, deleteOriginal, release, complete, finished}},
		"a recreate killed after its delete": {seen{deleting: true}, nil,
			[]phase{recallDelete, deleteOriginal, release, createReplacement, complete, finished}},
		"a recreate killed after its create": {seen{deleting: true, created: true}, nil, []phase{recallDelete, complete, finished}},

		"a copy that is refused":           {move, ends{createCopy: notCopied}, []phase{createCopy, finished}},
		"a copy that cannot be looked for": {move, ends{createCopy: refused}, []phase{createCopy, interrupted}},
		"a child that is refused":          {move, ends{adoptChildren: refused}, []phase{createCopy, adoptChildren, withdrawCopy, finished}},
		"the same, after a kill":           {seen{moves: true, resumed: true}, ends{adoptChildren: refused}, []phase{createCopy, adoptChildren, interrupted}},
		"a child that cannot be taken back": {move, ends{adoptChildren: refused, withdrawCopy: refused},
			[]phase{createCopy, adoptChildren, withdrawCopy, interrupted}},
		"a move whose delete is refused": {move, ends{deleteOriginal: refused},
			[]phase{createCopy, adoptChildren, deleteOriginal, restoreFinalizers, withdrawCopy, finished}},
		"a delete that is refused after a kill": {seen{moves: true, resumed: true}, ends{deleteOriginal: refused},
			[]phase{createCopy, adoptChildren, deleteOriginal, restoreFinalizers, interrupted}},
		"a move of what someone deletes": {move, ends{deleteOriginal: deletedByOthers},
			[]phase{createCopy, adoptChildren, deleteOriginal, restoreFinalizers, deleteCopy, finished}},
		"a move of what someone has deleted": {move, ends{createCopy: deletedByOthers},
			[]phase{createCopy, restoreFinalizers, deleteCopy, finished}},

		"a recreate whose delete is refused": {recreate, ends{deleteOriginal: refused}, []phase{deleteOriginal, restoreFinalizers, finished}},
		"a recreate of what someone deletes": {recreate, ends{deleteOriginal: deletedByOthers}, []phase{deleteOriginal, restoreFinalizers, finished}},
		"a replacement that is refused": {recreate, ends{createReplacement: refused},
			[]phase{deleteOriginal, release, createReplacement, createOriginal, complete, finished}},
		"an original that is refused too": {recreate, ends{createReplacement: refused, createOriginal: refused},
			[]phase{deleteOriginal, release, createReplacement, createOriginal, interrupted}},
		"a name that someone took": {recreate, ends{createReplacement: inTheWay}, []phase{deleteOriginal, release, createReplacement, interrupted}},
		"a namespace that went":    {recreate, ends{createReplacement: namespaceGone}, []phase{deleteOriginal, release, createReplacement, finished}},
	} {
		if got := play(c.from, c.outcomes); !slices.Equal(got, c.want) {
			t.Errorf("%s:\ngot  %q\nwant %q", name, got, c.want)
		}
	}
}

func TestTheRecordStaysWhileItMayBeTheOnlyCopy(t *testing.T) {
	for _, done := range []phase{recallDelete, deleteOriginal, release, createReplacement, createOriginal, complete} {
		for _, how := range []outcome{failed, refused, inTheWay} {
			next := seen{done: done, outcome: how, deleting: true}.next()
			if next != interrupted && (done != createReplacement || next != createOriginal) {
				t.Errorf("after the delete, outcome %d of %q leads to %q", how, done, next)
			}
		}
	}
}

func TestTheOutcomeOfAPhase(t *testing.T) {
	refusal := fault.Refusedf("no")
	for err, want := range map[error]outcome{
		nil: succeeded, errors.New("lost"): failed, fault.Fatal(refusal): failed, kube.ErrGone: failed,
		refusal: refused, fault.Busyf("busy"): refused, errPassedOver: refused, errDeletedByOthers: deletedByOthers, errNamespaceGone: namespaceGone,
		fmt.Errorf("%w: %w", errInTheWay, refusal):                   inTheWay,
		fmt.Errorf("%w: %w: %w", errNotCopied, errInTheWay, refusal): notCopied,
	} {
		if got := outcomeOf(err); got != want {
			t.Errorf("%v: outcome %d, want %d", err, got, want)
		}
	}
}
