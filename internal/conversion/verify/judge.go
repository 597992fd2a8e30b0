package verify

import (
	"fmt"
	"maps"
	"slices"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/verdict"
	"github.com/upgrade/upgrade/internal/conversion/webhook"
	"github.com/upgrade/upgrade/pkg/report"
)

// judge reads one round trip, and says what is wrong with it.
type judge struct {
	roundTrip
	def    *crd.Definition
	origin origin
	rules  compare.Tolerance
	// fix tells the user to mend the webhook.
	fix      string
	accepted verdict.Accepted
}

// others are the problems besides losses.
func (j judge) others() []problem {
	return slices.Concat(j.invented(), j.reordered(), j.additions(), j.restored(), j.mistyped(), j.unfit(), j.stash())
}

func (j judge) trip() verdict.Trip {
	return verdict.Trip{Def: j.def, From: j.from, To: j.to, Original: j.original, Converted: j.converted, Back: j.back, Rewritten: true}
}

// converting starts a message.
func (j judge) converting(way direction) string {
	if way.from == "" {
		return fmt.Sprintf("converting %s from %s to %s and back", a(j.original.Kind()), j.from, j.to)
	}
	return fmt.Sprintf("converting %s from %s to %s", a(j.original.Kind()), way.from, way.to)
}

// convertingAny starts a message about several paths, whose lines name the versions.
func (j judge) convertingAny() string {
	return fmt.Sprintf("converting %s to another version and back", a(j.original.Kind()))
}

// invented finds fields that were unset, and come back set. What takes the place of a lost value is not counted.
func (j judge) invented() []problem {
	// Admission adds to what a dry-run answers, so the direct route is left to it if there is one.
	isDryRun := j.sent == nil
	if j.back == nil || isDryRun && j.probe != nil {
		return nil
	}
	changes := j.trip().Invented(j.rules.Ignore)
	holdsData := func(leaf object.Leaf) bool {
		return leaf.Path[0].Key != "metadata" && !object.IsEmpty(leaf.Value, object.OmitEmpty)
	}
	if len(changes) == 0 || slices.ContainsFunc(compare.Tolerance{Schema: j.rules.Schema}.Lost(j.original, j.back), holdsData) {
		return nil
	}
	byAdmission := map[string]bool{}
	if isDryRun {
		if j.control == nil {
			return nil
		}
		before, after, err := j.control()
		if err != nil {
			return nil
		}
		byAdmission = places(object.Missing(after, before))
	}
	var problems []problem
	values := object.Leaves(nil, compare.Content(j.original))
	for _, change := range changes {
		if byAdmission[change.Place.String()] || j.accepted.Covers(change) {
			continue
		}
		p := problem{severity: report.Error, code: fieldAdded}.about(change, change.Path, j.origin == fromCluster)
		advice := "A write at the other version then sets what the user left unset. " + j.fix
		_, isBool := change.After.(bool)
		isCopy := !isBool && slices.ContainsFunc(values, func(leaf object.Leaf) bool { return object.Equal(leaf.Value, change.After) })
		switch {
		case change.IsDefault:
			p.severity, advice = report.Info, "It is a schema's default"
		case object.IsEmpty(change.After, object.EmptyCollection):
			p.severity, advice = report.Info, "Go writes a struct that is no pointer, even if it is empty"
		case isDryRun || isCopy || object.IsEmpty(change.After, object.OmitEmpty):
			p.severity, advice = report.Warning, "That is harmless only if it means the same as unset"
		}
		p.message = fmt.Sprintf("%s sets %s, which was unset. %s", j.converting(direction{}), p.path, advice)
		p.together = fmt.Sprintf("%s sets these fields, which were unset. %s", j.convertingAny(), advice)
		problems = append(problems, p)
	}
	return problems
}

func (j judge) reordered() (problems []problem) {
	if j.back == nil {
		return nil
	}
	const advice = "If the order means nothing, say so with x-kubernetes-list-type, or `ignore` the path"
	for _, path := range j.trip().Reordered(j.back, j.rules.Ignore) {
		problems = append(problems, problem{severity: report.Warning, code: listReordered, path: path,
			message:  fmt.Sprintf("%s puts %s in another order. %s", j.converting(direction{}), path, advice),
			together: fmt.Sprintf("%s puts these lists in another order. %s", j.convertingAny(), advice),
			line:     report.PathChange{Path: path.String(), From: j.from, To: j.to, Message: "it comes back in another order"}})
	}
	return problems
}

func (j judge) additions() []problem {
	var problems []problem
	for _, key := range []string{"labels", "annotations"} {
		added := map[string]code{"labels": labelAdded, "annotations": annotationAdded}[key]
		for _, later := range []object.Object{j.converted, j.back} {
			for _, name := range slices.Sorted(maps.Keys(later.Map("metadata", key))) {
				path := object.Keys("metadata", key, name)
				if _, had := j.original.Get(path); !had && !path.Under(j.rules.Ignore) {
					problems = append(problems, problem{severity: report.Info, code: added, path: path,
						message: fmt.Sprintf("%s adds %s", j.converting(direction{}), path)})
				}
			}
		}
	}
	return problems
}

// restored finds metadata that the webhook does not hand on. The API server puts it back unasked.
func (j judge) restored() []problem {
	if j.sent == nil {
		return nil
	}
	var problems []problem
	for _, key := range []string{"finalizers", "ownerReferences", "managedFields", "generation", "resourceVersion", "creationTimestamp"} {
		path := object.Keys("metadata", key)
		value, _ := j.original.Get(path)
		if value != nil && !path.Under(j.rules.Ignore) && !holds(j.sent, object.Leaf{Path: path, Value: value}) {
			problems = append(problems, problem{severity: report.Warning, code: metadataChanged,
				direction: j.direction, path: path,
				message: fmt.Sprintf("%s drops or changes %s. The API server restores it, but Go code that calls the conversion does not. Copy all of ObjectMeta",
					j.converting(j.direction), path)})
		}
	}
	return problems
}

func (j judge) mistyped() []problem {
	if j.converted == nil {
		return nil
	}
	path := j.def.Schema(j.to).Mistyped(j.converted)
	if path == nil || j.def.Schema(j.from).Mistyped(j.original) != nil || path.Under(j.rules.Ignore) {
		return nil
	}
	advice := "Server-side apply then fails, and other writes can erase managedFields. " + j.fix
	return []problem{{severity: report.Error, code: wrongType, direction: j.direction, path: path.Pattern(),
		message:  fmt.Sprintf("%s gives %s a type that the schema of %s does not allow. %s", j.converting(j.direction), path.Pattern(), j.to, advice),
		together: fmt.Sprintf("converting %s gives these fields a type that the schema does not allow. %s", a(j.original.Kind()), advice),
		line:     report.PathChange{Path: path.Pattern().String(), From: j.from, To: j.to, Message: "it has the wrong type at " + j.to}}}
}

// unfit finds what the other version's schema refuses. The server does not validate what a webhook returns.
func (j judge) unfit() (problems []problem) {
	if j.converted == nil || !j.def.HasWebhook() && j.sent == nil {
		return nil
	}
	schema := j.def.Schema(j.to)
	places := schema.Unfit(j.converted)
	if len(places) == 0 || len(j.rules.Schema.Unfit(j.original)) > 0 {
		return nil
	}
	const advice = "Such an object is served, but cannot be created again, as from a backup. Map the value, or widen the schema"
	for _, place := range places {
		what := "it is required at " + j.to + ", and unset"
		if _, there := j.converted.Get(place); there {
			what = "its value is not in the enum of " + j.to
		}
		if path := schema.Pattern(place); !place.Under(j.rules.Ignore) {
			problems = append(problems, problem{severity: report.Warning, code: invalidResult, direction: j.direction, path: path,
				message:  fmt.Sprintf("%s makes %s invalid: %s. %s", j.converting(j.direction), path, what, advice),
				together: fmt.Sprintf("converting %s makes these fields invalid. %s", a(j.original.Kind()), advice),
				line:     report.PathChange{Path: path.String(), From: j.from, To: j.to, Message: what}})
		}
	}
	return problems
}

// stash warns of a real object whose annotations are close to their limit at one version, and not at the other.
func (j judge) stash() []problem {
	if j.origin == fromSchema || j.converted == nil {
		return nil
	}
	before, after := annotationBytes(j.original), annotationBytes(j.converted)
	if max(before, after) < webhook.MaxAnnotations*3/4 || before == after {
		return nil
	}
	return []problem{{severity: report.Warning, code: nearLimit, path: compare.Annotations, message: j.converting(direction{}) +
		" takes its annotations over three quarters of their limit of 256 KiB. One object over the limit fails every list at that version. " +
		"Stash only the fields that have no other place"}}
}

func annotationBytes(obj object.Object) int {
	size := 0
	for key, value := range obj.Map("metadata", "annotations") {
		text, _ := value.(string)
		size += len(key) + len(text)
	}
	return size
}
