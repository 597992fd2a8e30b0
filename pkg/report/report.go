// Package report holds the result of a command as plain data. It is what `-o json` prints and what
// the library returns. It imports nothing from this module.
//
// Later releases may add fields, states and codes. They remove none.
package report

import "time"

// Report is the result of one command, complete or not.
type Report struct {
	// Header is set by a command that talks to a cluster.
	Header *Header `json:"header,omitempty"`
	// OK is true when the command exits 0.
	OK bool `json:"ok"`
	// Error says why it does not. It is empty when OK is true.
	Error string `json:"error"`
	// ExitCode is 0 when done, 1 when a retry may succeed, 3 when a person is needed and 4 for bad input.
	ExitCode int `json:"exitCode"`
	// Migrations are in the order in which they run.
	Migrations []Migration `json:"migrations"`
	// Findings are bounded: those of one cause are counted, and only the first are named.
	Findings []Finding `json:"findings"`
	// Storage has one entry for each resource that `storage` or `--storage` handled.
	Storage []Step `json:"storage,omitempty"`
	// Lock is set by `status` while a runner holds the lock.
	Lock *Lock `json:"lock,omitempty"`
	// Cases is set by `test`.
	Cases []Case `json:"cases,omitempty"`
	// Files is set by `files`.
	Files []File `json:"files,omitempty"`
	// CRDs and Sets are set by `audit`. CRDs has those that need attention.
	CRDs []CRD `json:"crds,omitempty"`
	Sets []Set `json:"sets,omitempty"`
	// Route is set by `apply` and by `run --apply-crds`. It has the stages of each CRD that changes, in order.
	Route []Stage `json:"route,omitempty"`
	// Restored is set by `restore`, with one entry for each kind.
	Restored []Step `json:"restored,omitempty"`
}

// Header says who ran a command, where and when.
type Header struct {
	Server string `json:"server"`
	// Context is that of the kubeconfig, if there is one.
	Context string `json:"context,omitempty"`
	// User is the name that the server knows. Where that was not asked or not answered, it is the kubeconfig's, with " (unconfirmed)".
	User string `json:"user,omitempty"`
	// Version is that of upgrade.
	Version    string    `json:"version"`
	StartedAt  time.Time `json:"startedAt"`
	FinishedAt time.Time `json:"finishedAt"`
}

// Stage is one part of the route that takes a CRD to another release.
type Stage struct {
	CRD string `json:"crd"`
	// Action is a word that the manual explains, and Detail says the same for people.
	Action string `json:"action"`
	Detail string `json:"detail"`
	State  State  `json:"state"`
	// Changed counts the objects that it wrote, or the records of Helm that it wrote for all CRDs together.
	Changed int `json:"changed"`
}

// CRD is the state of one CustomResourceDefinition.
type CRD struct {
	Name string `json:"name"`
	// Storage is the version in which objects are written now, and Stored has those in which any may still be.
	Storage    string   `json:"storage"`
	Stored     []string `json:"stored"`
	Served     []string `json:"served"`
	Deprecated []string `json:"deprecated,omitempty"`
	// Objects is their number, or -1 if they could not be listed.
	Objects int `json:"objects"`
	// OldManagers has each field manager that writes at an old or a deprecated version, as "manager (v1)".
	OldManagers []string `json:"oldManagers,omitempty"`
	// Webhook is "none", "up", "down" or "unknown".
	Webhook string `json:"webhook"`
	// Release is the Helm release that owns it, as "namespace/name".
	Release string `json:"release,omitempty"`
	// Next is the command to run, where one helps.
	Next string `json:"next,omitempty"`
}

// Set is a set of migrations, as its ledger has it.
type Set struct {
	Namespace  string      `json:"namespace"`
	Name       string      `json:"name"`
	Migrations []Migration `json:"migrations"`
}

// State is how far a migration, a step, a test case or a file got.
type State string

// The states. The list is open: treat an unknown one as not done.
const (
	Pending   State = "pending"   // not run
	Running   State = "running"   // begun, by a runner that is still at work or was killed
	Applied   State = "applied"   // done
	Changed   State = "changed"   // a migration that differs from what was applied, or a file with a diff
	Unchanged State = "unchanged" // a file without a diff
	Failed    State = "failed"    // stopped by an error
	Undone    State = "undone"    // reverted; `run` leaves it alone
	Unknown   State = "unknown"   // in the ledger, but not in this set
	Skipped   State = "skipped"   // does not apply here
	Planned   State = "planned"   // `plan` checked it, and it would succeed
	Unchecked State = "unchecked" // `plan` could not check all of it
	Passed    State = "passed"    // a test case that gave what it wants
)

// Migration is the outcome of one migration file.
type Migration struct {
	Version     uint64 `json:"version"`
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Phase       string `json:"phase,omitempty"`
	State       State  `json:"state"`
	// Ran tells a migration that this command worked on from one that it found in the ledger.
	Ran        bool      `json:"ran"`
	Steps      []Step    `json:"steps"`
	Error      string    `json:"error,omitempty"`
	FinishedAt time.Time `json:"finishedAt,omitzero"`
}

// Step is the outcome of one step.
type Step struct {
	// Name is the one that the migration gives it, if any.
	Name string `json:"name,omitempty"`
	Verb string `json:"verb"`
	// Target is the kind or the resource that the step works on.
	Target string `json:"target"`
	State  State  `json:"state"`
	// Matched counts the objects selected, Changed those written and Failed those refused.
	Matched int     `json:"matched"`
	Changed int     `json:"changed"`
	Failed  int     `json:"failed"`
	Seconds float64 `json:"seconds,omitempty"`
	// From and To are set by a storage step for one CRD: the old versions that objects may have been stored in, and the one that they are now.
	From []string `json:"from,omitempty"`
	To   string   `json:"to,omitempty"`
	// Changes and Removed are set by `plan`.
	Changes []Change `json:"changes,omitempty"`
	Removed []string `json:"removed,omitempty"`
}

// Change is one difference, and the objects that share it.
type Change struct {
	// Action is "update", "create" or "delete".
	Action string `json:"action"`
	Count  int    `json:"count"`
	// Objects names the first few.
	Objects []string `json:"objects"`
	// Diff has a line "- path: value" or "+ path: value" for each value. Those of Secrets are masked.
	Diff string `json:"diff"`
}

// Severity says whether a finding fails the command.
type Severity string

// An error fails the command; a warning does so under `--strict`.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Info    Severity = "info"
)

// Finding is one thing that the user should know.
type Finding struct {
	Severity Severity `json:"severity"`
	// Code is stable, and the manual explains each one.
	Code string `json:"code"`
	// Object is "Kind namespace/name", or "file:line". It may be empty.
	Object string `json:"object"`
	// Path is a jq path in the object. It may be empty.
	Path    string `json:"path"`
	Message string `json:"message"`
	// Count is how many objects the finding stands for, where that is more than one.
	Count int `json:"count,omitempty"`
	// Objects names them, up to 1,000, where there is more than one.
	Objects []string `json:"objects,omitempty"`
	// Example is the smallest object that shows the fault, where `verify` has one.
	Example map[string]any `json:"example,omitempty"`
	// Cause says of a loss in conversion which versions have the field: "both-have-it", "no-room" if the older one
	// lacks it, or "removed" if the newer one does.
	Cause string `json:"cause,omitempty"`
	// Paths holds every place that the finding stands for, the worst first. Path is the first of them.
	Paths []PathChange `json:"paths,omitempty"`
}

// PathChange is what a conversion does at one path.
type PathChange struct {
	Path string `json:"path"`
	// From is the version at which the path is read, and To the one that it was converted to.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	// Change is "dropped", "changed", "emptied" or "added", as in an accept file. It is empty where the webhook fails.
	Change string `json:"change,omitempty"`
	// Before and After are one example, as JSON that may be cut short. They are empty for unset.
	Before  string `json:"before,omitempty"`
	After   string `json:"after,omitempty"`
	Message string `json:"message"`
}

// Lock says who holds the lock of a set.
type Lock struct {
	Holder    string    `json:"holder"`
	Since     time.Time `json:"since"`
	RenewedAt time.Time `json:"renewedAt"`
}

// Case is the outcome of one test case.
type Case struct {
	File    string `json:"file"`
	Name    string `json:"name"`
	State   State  `json:"state"`
	Message string `json:"message,omitempty"`
	// Diff is a unified diff from the wanted objects to those that the migration gave.
	Diff string `json:"diff,omitempty"`
}

// File is the outcome for one manifest file.
type File struct {
	Path  string `json:"path"`
	State State  `json:"state"`
	// Message says why the file was skipped.
	Message string `json:"message,omitempty"`
	// Diff is a unified diff. The values of Secrets are masked.
	Diff string `json:"diff,omitempty"`
}
