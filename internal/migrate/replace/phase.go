package replace

import (
	"errors"
	"fmt"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// phase is one part of a replacement. Each looks at the cluster first, so it can be repeated after a kill.
type phase string

const (
	begin phase = "begin"
	// recallDelete makes sure that an earlier run's delete, which has not landed, never will.
	recallDelete phase = "recall the delete"
	// A move copies first, so that children go from one owner to the next and are never without.
	createCopy    phase = "create the copy"
	adoptChildren phase = "adopt the children"
	// deleteOriginal swaps its finalizers for ours, and deletes it as Orphan.
	deleteOriginal phase = "delete the original"
	// release waits for the garbage collector to let the children go, and takes our finalizer off.
	release           phase = "release the original"
	createReplacement phase = "create the replacement"
	// complete adds what a create cannot: status and managedFields.
	complete phase = "complete the replacement"

	// The ways back.
	restoreFinalizers phase = "restore the original's finalizers"
	withdrawCopy      phase = "take the children back, and withdraw the copy"
	deleteCopy        phase = "delete the copy"
	createOriginal    phase = "create the original again"

	// The ends. The intent record is removed, or it is kept for the next run.
	finished    phase = "finished"
	interrupted phase = "interrupted"
)

// outcome is how a phase ended.
type outcome int

const (
	succeeded outcome = iota
	// failed says nothing of this object: the lock was lost, for one, or the server is away.
	failed
	// refused is the server's or the step's answer for this object, and would come again.
	refused
	// notCopied is a refusal that leaves no copy behind.
	notCopied
	// inTheWay says that someone else's object has the replacement's name.
	inTheWay
	deletedByOthers
	namespaceGone
)

var (
	errNotCopied       = errors.New("it was not copied")
	errInTheWay        = errors.New("another object is in the way")
	errDeletedByOthers = fmt.Errorf("someone else deleted it: %w", kube.ErrGone)
	errNamespaceGone   = fmt.Errorf("its namespace was deleted: %w", kube.ErrGone)
	// errPassedOver says that someone has changed the original so that the step would leave it alone.
	errPassedOver = fault.Refusedf("it is no longer to be replaced")
)

func outcomeOf(err error) outcome {
	switch {
	case err == nil:
		return succeeded
	case errors.Is(err, errDeletedByOthers):
		return deletedByOthers
	case errors.Is(err, errNamespaceGone):
		return namespaceGone
	case !fault.OneObject(err) && !fault.IsBusy(err):
		return failed
	case errors.Is(err, errNotCopied):
		return notCopied
	case errors.Is(err, errInTheWay):
		return inTheWay
	}
	return refused
}

// seen is all that decides the next phase.
type seen struct {
	done    phase
	outcome outcome
	// turnedBackBy is the outcome that led to a way back, if one did.
	turnedBackBy outcome
	// moves says that the replacement is of another kind. deleting and created are what the intent record says.
	moves, deleting, created bool
	// resumed says that an earlier run began it. Its copy may then be in use, and is not withdrawn.
	resumed bool
}

func (s seen) next() phase {
	if s.outcome != succeeded {
		return s.wayBack()
	}
	switch s.done {
	case begin, recallDelete:
		switch {
		case s.done == begin && s.deleting:
			return recallDelete
		case s.moves && !s.deleting:
			return createCopy
		case s.moves || !s.created:
			return deleteOriginal
		}
		return complete
	case createCopy:
		return adoptChildren
	case adoptChildren:
		return deleteOriginal
	case deleteOriginal:
		return release
	case release:
		if !s.created {
			return createReplacement
		}
		return complete
	case createReplacement, createOriginal:
		return complete
	case restoreFinalizers:
		switch {
		case s.moves && s.turnedBackBy == deletedByOthers:
			return deleteCopy
		case s.moves && s.resumed: // Both objects exist, and the children name the copy. Only the record says so.
			return interrupted
		case s.moves:
			return withdrawCopy
		}
	}
	return finished
}

func (s seen) wayBack() phase {
	isRefusal := s.outcome == refused || s.outcome == inTheWay
	switch {
	case s.done == createCopy && s.outcome == notCopied, s.done == createReplacement && s.outcome == namespaceGone:
		return finished
	case s.done == createCopy && s.outcome == deletedByOthers:
		return restoreFinalizers
	case s.done == adoptChildren && isRefusal && !s.resumed:
		return withdrawCopy
	// Once our delete may have landed, the only way is forward.
	case s.done == deleteOriginal && !s.deleting && (isRefusal || s.outcome == deletedByOthers):
		return restoreFinalizers
	case s.done == createReplacement && s.outcome == refused:
		return createOriginal
	}
	return interrupted
}

// safeguard is a part of a replacement that a broken build can lack.
type safeguard string

const (
	intentRecords safeguard = "intent-records"
	carryingOver  safeguard = "carrying-over"
)
