package gate

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/verdict"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// Env is what the reads and dry-runs of one step share.
type Env struct {
	kube.Walker
	Findings *fault.Findings
	// InPod says that Services can be reached.
	InPod bool
	// Accept holds for every step of the command. Draft, if set, gathers what is not accepted.
	Accept verdict.Accepted
	Draft  *verdict.Draft
	// Routes, if set, lets the step's readers and writers share one Direct for each CRD.
	Routes *sync.Map
	// Written is set by the command's first write of a user's object. It must not be nil.
	Written *atomic.Bool
	// DryRunPolicy, if set, decides whether a dry-run is sent, and what follows if the server cannot make one.
	DryRunPolicy func(name string, send func() error) (ran bool, err error)
}

// Safety holds what a user allows a step to risk.
type Safety struct {
	Ignore  []object.Path
	Accept  verdict.Accepted
	Renamed []object.Rename
	// Removed holds what an edit removes as it sets another apiVersion, so that conversion may drop it.
	Removed []object.Path
	// Unverified goes on where safety cannot be shown. A loss that is shown still stops the step.
	Unverified bool
	// WebhookURL is where to reach the conversion webhook, if not where the CRD says.
	WebhookURL string
}

// LetGo returns the places that a conversion may drop.
func (s Safety) LetGo() []object.Path { return slices.Concat(s.Ignore, s.Removed) }

// Accepted returns what the step and the command accept.
func (e *Env) Accepted(safety Safety) verdict.Accepted { return slices.Concat(safety.Accept, e.Accept) }

// Unverifiable handles something whose safety cannot be shown: it refuses, unless the user accepts the risk.
func (e *Env) Unverifiable(safety Safety, name, why, wayOut string) error {
	if safety.Unverified {
		e.Findings.Warn("unverified", name, "", why+". Going on, as the step is marked unverified")
		return nil
	}
	return fault.Fatalf("%s. Either %s, or accept the risk with `unverified: true` (--unverified)", why, wayOut)
}

// DryRun sends a dry-run of the named object if it can, and reports whether it did.
func (e *Env) DryRun(safety Safety, name string, send func() error) (ran bool, err error) {
	if e.DryRunPolicy != nil {
		return e.DryRunPolicy(name, send)
	}
	if err = send(); !kube.IsDryRunUnsupported(err) {
		return true, err
	}
	return false, e.Unverifiable(safety, name, NoDryRun(err), "make the server and its webhooks support dry-run")
}

// NoDryRun words the server's refusal to make a dry-run.
func NoDryRun(err error) string {
	return "the dry-run that proves the write safe is not supported (" + err.Error() + ")"
}

// WrittenSoFar is the sentence that tells a user whose command stops here what it has done.
func (e *Env) WrittenSoFar() string {
	if e.Written.Load() {
		return "What this command wrote before it got here stays"
	}
	return "Nothing was written"
}
