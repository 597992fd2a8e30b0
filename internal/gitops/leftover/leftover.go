// Package leftover finds what a migration of files cannot change, and a person must. It goes by what a file holds now,
// so a line is no longer listed once it is dealt with.
package leftover

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/gitops/kustomize"
	"github.com/upgrade/upgrade/internal/migrate/jq"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/migrate/step"
	"github.com/upgrade/upgrade/internal/yamlfile"
)

// Cause says what is at a line.
type Cause uint8

// The causes. Of several at one line, the first counts.
const (
	// Embedded is an object inside another's values or texts, or one that is not whole.
	Embedded Cause = iota
	// InText is an object in a template, or in a text that is no YAML.
	InText
	Encrypted
	// InPatch is a part of a patch or a replacement that no build applies.
	InPatch
	// Generated is an object that a generator makes, or a patch out of one of another kind.
	Generated
	// Outside is an object that a build takes from a file which is not migrated.
	Outside
	// Mention names a version, a group or a kind that is retired.
	Mention
	// Unknown is an object in a template that takes some of its content from elsewhere. It may need nothing.
	Unknown
)

// Item is one line.
type Item struct {
	Line  int
	Cause Cause
}

// Scanner looks for what some migrations concern.
type Scanner struct {
	// Migrate returns an object as they leave it, which is nil if they delete it, and whether they make others from it.
	Migrate func(object.Object) (after object.Object, creates bool, err error)
	// Inline holds the inline patches and field paths that have been migrated along with a build.
	Inline kustomize.Uses

	steps   []*spec.Step
	kinds   []string
	retired []retired
	// kindName matches the name of any of kinds, and kindLine a line that gives it as the kind of something.
	kindName, kindLine *regexp.Regexp
}

// New returns a Scanner for bound migrations.
func New(ctx context.Context, set spec.Set) *Scanner {
	s := &Scanner{}
	for _, m := range set {
		for i := range m.Steps {
			if one := &m.Steps[i]; !step.NeedsCluster(one) && one.Assert == nil {
				s.steps, s.kinds = append(s.steps, one), append(s.kinds, one.Match.Kind)
				s.retired = append(s.retired, retiredBy(ctx, one, jq.Env{Params: m.Params, Reader: nothing{}})...)
			}
		}
	}
	slices.Sort(s.kinds)
	s.kinds = slices.Compact(s.kinds)
	names := "(" + strings.Join(s.kinds, "|") + ")" // A kind has no character that a pattern would misread.
	s.kindName = regexp.MustCompile(`\b` + names + `\b`)
	s.kindLine = regexp.MustCompile(`\bkind\\?["']?\s*[:=]\s*\\?["']?` + names + `\\?["']?\s*(?:$|[,;}#])`)
	return s
}

// nothing is a jq.Reader of no objects.
type nothing struct{}

func (nothing) Lookup(context.Context, string, string, string, string) (object.Object, error) {
	return nil, nil
}

func (nothing) List(context.Context, string, string, string, string) ([]object.Object, error) {
	return nil, nil
}

// Subject is a file to scan.
type Subject struct {
	Text string
	// Parsed is nil for a template, and for a file that is no YAML. Its Objects have been migrated.
	Parsed *yamlfile.File
	// Uses are those of a file that is a patch.
	Uses []kustomize.Use
}

// MayConcern is false for a text in which Scan would find nothing.
func (s *Scanner) MayConcern(text string) bool {
	return len(s.steps) > 0 && (slices.ContainsFunc(s.kinds, func(kind string) bool { return strings.Contains(text, kind) }) ||
		strings.Contains(text, "ENC[") || strings.Contains(text, "patch") ||
		slices.ContainsFunc(s.retired, func(r retired) bool { return strings.Contains(text, r.hint()) }))
}

// scan is one file's.
type scan struct {
	*Scanner
	items []Item
	// own holds the lines that give the type of a manifest.
	own map[int]bool
}

func (s *scan) add(line int, cause Cause) { s.items = append(s.items, Item{line, cause}) }

// Scan returns the items of a file, in order of line.
func (s *Scanner) Scan(subject Subject) []Item {
	one := &scan{Scanner: s, own: map[int]bool{}}
	same := func(line int) int { return line }
	if subject.Parsed == nil {
		one.text(subject.Text, same)
	} else {
		for part := range subject.Parsed.Parts() {
			inPart := subject
			inPart.Parsed = part
			one.file(inPart, same)
			one.noteManifests(part)
		}
	}
	one.mentions(subject.Text)
	slices.SortFunc(one.items, func(a, b Item) int { return cmp.Or(a.Line-b.Line, int(a.Cause)-int(b.Cause)) })
	return slices.CompactFunc(one.items, func(a, b Item) bool { return a.Line == b.Line })
}

// stepsFor returns the steps that match a type. An apiVersion of "" stands for any.
func (s *Scanner) stepsFor(apiVersion, kind string) []*spec.Step {
	return slices.DeleteFunc(slices.Clone(s.steps), func(one *spec.Step) bool {
		return one.Match.Kind != kind || apiVersion != "" && !slices.ContainsFunc(one.Match.APIVersions, func(matched string) bool {
			return object.Group(matched) == object.Group(apiVersion)
		})
	})
}

// vacated returns the places at which an object of a type is to have nothing.
// It leaves out the steps whose where has been decided.
func (s *Scanner) vacated(apiVersion, kind string, isDecided func(*jq.Condition) bool) (places []object.Path) {
	for _, one := range s.stepsFor(apiVersion, kind) {
		if one.Match.Where != nil && isDecided(one.Match.Where) && slices.Contains(one.Match.APIVersions, apiVersion) {
			continue
		}
		// At a later version it may be half done, if the step is the one that leaves the earlier.
		isPast := s.isTarget(apiVersion, kind) && one.Edit != nil && slices.ContainsFunc(s.retired, func(r retired) bool { return r.by == one })
		if one.Edit != nil && (apiVersion == "" || slices.Contains(one.Match.APIVersions, apiVersion) || isPast) {
			sets, _, _ := one.Edit.Places()
			for _, set := range sets {
				places = slices.DeleteFunc(places, set.HasPrefix)
			}
			places = append(places, one.Edit.Vacated()...)
		}
	}
	return places
}

func undecided(*jq.Condition) bool { return false }

// completed gives an object what it needs for a step to match it.
func (s *Scanner) completed(obj object.Object) object.Object {
	if obj.APIVersion() == "" {
		obj = obj.With(object.Keys("apiVersion"), s.stepsFor("", obj.Kind())[0].Match.APIVersions[0])
	}
	if obj.Name() == "" {
		obj = obj.With(object.Keys("metadata", "name"), "unnamed")
	}
	return obj
}

// changes returns the places of an object that the migrations change. For what they add, that is its kind.
// Of a part, only what it has counts.
func (s *Scanner) changes(obj object.Object, isPart bool) (places []object.Path, err error) {
	isTyped := obj.APIVersion() != ""
	obj = s.completed(obj)
	after, creates, err := s.Migrate(obj)
	if err != nil {
		return nil, err
	}
	adds, changesContent := creates || after == nil, false
	for i, changes := 0, object.Diff(obj, after); after != nil && i < len(changes); i++ {
		switch change := changes[i]; {
		case change.Added:
			adds = true
		case changesOnlyHoles(change): // Whether the expression gives the new form already cannot be told.
		case change.Path[0].Key != "apiVersion":
			places, changesContent = append(places, change.Path), true
		case isTyped:
			places = append(places, change.Path)
		}
	}
	if adds && !isPart && !changesContent {
		places = append(places, object.Keys("kind"))
	}
	return places, nil
}
