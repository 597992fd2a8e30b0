// Package spec turns migration files into values: strictly, with file and line in every error,
// and with every expression compiled. It knows no cluster.
package spec

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/verdict"
	"github.com/upgrade/upgrade/internal/migrate/jq"
	"github.com/upgrade/upgrade/pkg/report"
)

// Set is the migrations of one operator, in numeric order.
type Set []*Migration

// Phase says whether a migration runs before or after the new release is applied.
type Phase string

// The phases.
const (
	Pre  Phase = "pre"
	Post Phase = "post"
)

// Migration is one file. As loaded, its text still holds "${param}"; Bind gives the one to run.
type Migration struct {
	// Version is 0 only for a file from LoadFiles that has no number.
	Version uint64
	// Name is the part of the file's name between the number and the extension.
	Name string
	// File is the path to show in messages, and Source the file's bytes.
	File   string
	Source []byte

	Description string
	Phase       Phase
	// Undo asks for a journal. Such a migration has no storage step, and matches no Secrets.
	Undo bool
	// Declared maps each param to its default, which is nil for a required one.
	Declared map[string]*string
	// Params holds the value of every declared param. It is nil until Bind.
	Params map[string]string
	Steps  []Step
	// Warnings are those found while loading.
	Warnings []report.Finding

	// parsed is what Bind decodes again.
	parsed *parsed
}

// String names the migration in messages: "7 (replicas)".
func (m *Migration) String() string { return fmt.Sprintf("%d (%s)", m.Version, m.Name) }

// Verb is what a step does.
type Verb string

// The verbs.
const (
	VerbEdit     Verb = "edit"
	VerbCreate   Verb = "create"
	VerbDelete   Verb = "delete"
	VerbMove     Verb = "move"
	VerbRecreate Verb = "recreate"
	VerbWait     Verb = "wait"
	VerbAssert   Verb = "assert"
	VerbStorage  Verb = "storage"
)

// Step is a match and one verb. Of the fields named after verbs, only that of Verb is set.
// A step of the file that lists several kinds is one Step for each.
type Step struct {
	// Position is "file:line", and Name is what reports show. It may be empty.
	Position, Name string
	// Hash is of the step's parsed tree before params are filled in, so comments and layout do not count.
	// Nor does its name, but the defs that it calls do.
	// Ledgers store it: it must never change for the same tree.
	Hash string
	Verb Verb
	// texts holds every string of its verb.
	texts []string
	// Match is zero for storage.
	Match Match
	// Ignore, Accept and Unverified go with the verbs that rewrite objects: edit, move, recreate and storage.
	Ignore     []object.Path
	Accept     verdict.Accepted
	Unverified bool
	// RetryDenied is how many more times to try a write that an admission webhook denies.
	RetryDenied int
	// HelmReleases goes with storage and move.
	HelmReleases bool
	// Reads lists what the step's expressions reach through lookup and list.
	Reads []jq.Read

	// Edit is that of edit, recreate or move. It is nil for a move with none.
	Edit    *jq.Edit
	Create  *Create
	Delete  *Delete
	Move    *Move
	Wait    *Wait
	Assert  *Assert
	Storage *Storage
}

// Mentions reports whether the step's verb names a field: each key of its path, with no other between, in one path or expression.
func (s *Step) Mentions(field object.Path) bool {
	var keys []string
	for _, segment := range field {
		if segment.Is == object.IsKey {
			keys = append(keys, `[."]`+regexp.QuoteMeta(segment.Key)+`\b`)
		}
	}
	if s.Edit != nil {
		if _, removes, _ := s.Edit.Places(); field.Under(removes) {
			return true
		}
	}
	return slices.ContainsFunc(s.texts, regexp.MustCompile(strings.Join(keys, `(?:[^.]|\.\[)*`)).MatchString)
}

// Says reports whether a word is in any text of the step's verb.
func (s *Step) Says(word string) bool {
	return slices.ContainsFunc(s.texts, func(text string) bool { return strings.Contains(text, word) })
}

// Match selects objects.
type Match struct {
	// APIVersions has at least one entry. A cluster uses the first that it serves; files match any.
	APIVersions     []string
	Kind            string
	Namespace, Name string
	// Labels is nil without a labelSelector, and before Bind if that holds a param.
	Labels labels.Selector
	// Where is nil without one.
	Where *jq.Condition
	// Optional lets the kind, or the named object, be absent.
	Optional bool
}

// VersionsOf returns the versions at which a match selects a kind.
func (m Match) VersionsOf(group, kind string) (versions []string) {
	for _, apiVersion := range m.APIVersions {
		if m.Kind == kind && object.Group(apiVersion) == group {
			versions = append(versions, object.Version(apiVersion))
		}
	}
	return versions
}

// Kind is a kind at one version.
type Kind struct{ APIVersion, Kind string }

// Create makes the objects that an expression yields.
type Create struct {
	Kinds        []Kind
	JQ           *jq.Generator
	KeepExisting bool
}

// Delete removes objects.
type Delete struct {
	// Propagation is Background, Foreground or Orphan; never empty.
	Propagation string
	// WithContents lets a Namespace or a CustomResourceDefinition go while it still holds objects.
	WithContents bool
}

// Move copies objects to another group or kind.
type Move struct {
	To       Kind
	Children []Kind
}

// Wait waits for one of three things.
type Wait struct {
	Ready, Gone bool
	Until       *jq.Condition
}

// Assert refuses unless a condition holds of every object.
type Assert struct {
	That    *jq.Condition
	Message string
}

// Storage migrates objects to the storage version of a CustomResourceDefinition.
type Storage struct {
	// CRD is a name, a glob, or a built-in resource such as "secrets".
	CRD string
	// Version is the oldest storage version that will do. It may be empty.
	Version   string
	Renamed   []object.Rename
	Children  []Kind
	ViaStatus bool
	Force     bool
	Optional  bool
}

// Names reports whether the step is for a CRD.
func (s *Storage) Names(crdName string) bool {
	matches, _ := path.Match(s.CRD, crdName)
	return matches
}

// Replaces reports whether the verb deletes objects to put new ones in their place.
func (v Verb) Replaces() bool { return v == VerbMove || v == VerbRecreate }
