package verify

import (
	"fmt"
	"maps"
	"slices"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/generate"
	"github.com/upgrade/upgrade/internal/conversion/webhook"
	"github.com/upgrade/upgrade/pkg/report"
)

// judge reads one round trip, and says what is wrong with it.
type judge struct {
	roundTrip
	def    *crd.Definition
	origin origin
	rules  compare.Tolerance
	// pattern turns a place in the original into a path for the report.
	pattern func(object.Path) object.Path
	// fix tells the user to mend the webhook.
	fix string
}

func (j judge) problems() []problem {
	return slices.Concat(j.losses(), j.additions(), j.restored(), j.mistyped(), j.stash())
}

// converting starts a message.
func (j judge) converting(way direction) string {
	if way.from == "" {
		return fmt.Sprintf("converting a %s from %s to %s and back", j.original.Kind(), j.from, j.to)
	}
	return fmt.Sprintf("converting a %s from %s to %s", j.original.Kind(), way.from, way.to)
}

func (j judge) losses() []problem {
	var lost []object.Leaf
	if j.converted != nil {
		// A label that comes back is still lost to every selector at the other version.
		labels := object.Object{}.With(compare.Labels, j.original.Map("metadata", "labels"))
		lost = j.rules.Lost(labels, j.converted)
	}
	if j.back != nil {
		lost = append(lost, j.rules.Lost(j.original, j.back)...)
	}
	if len(lost) == 0 {
		return nil
	}
	byAdmission, byPruning := map[string]bool{}, func(object.Leaf) bool { return !j.def.HasWebhook() && j.sent == nil }
	if j.control != nil {
		if before, after, err := j.control(); err == nil {
			byAdmission = places(j.rules.Lost(before, after))
		}
	}
	// Admission may also rewrite a field that has another name at the storage version. A field that is gone
	// is not put down to it: that is how a pod of an older release shows, beside the one that answers directly.
	if j.directBack != nil {
		direct := j.directBack()
		for _, leaf := range lost {
			if _, changed := j.back.Get(leaf.Path); changed && holds(direct, leaf) {
				byAdmission[leaf.Path.String()] = true
			}
		}
	}
	if j.unpruned != nil {
		lostAnyway := places(j.rules.Lost(j.original, j.unpruned))
		byPruning = func(leaf object.Leaf) bool { return !lostAnyway[leaf.Path.String()] }
	}
	var problems []problem
	for _, leaf := range lost {
		var p problem
		switch {
		case j.isStash(leaf):
			continue
		case byAdmission[leaf.Path.String()]:
			p = problem{severity: report.Info, code: admissionChange, path: j.shown(leaf.Path, j.back)}
			p.message = fmt.Sprintf("admission changes %s of a %s, so a dry-run cannot show whether conversion keeps it",
				p.path, j.original.Kind())
		case byPruning(leaf):
			p = j.pruned(leaf)
		default:
			p = j.dropped(leaf)
		}
		if p.place = leaf.Path; p.code != "" && !slices.ContainsFunc(problems, func(known problem) bool { return known.explains(p) }) {
			problems = append(problems, p)
		}
	}
	return problems
}

func places(leaves []object.Leaf) map[string]bool {
	set := make(map[string]bool, len(leaves))
	for _, leaf := range leaves {
		set[leaf.Path.String()] = true
	}
	return set
}

// isStash reports an annotation that the webhook writes anew each time it makes this view of a live object.
func (j judge) isStash(leaf object.Leaf) bool {
	_, comesBack := j.back.Get(leaf.Path)
	return j.origin == fromCluster && j.from != j.def.Storage() && leaf.Path.HasPrefix(compare.Annotations) &&
		comesBack && !holds(j.converted, leaf)
}

func holds(obj object.Object, leaf object.Leaf) bool {
	value, found := obj.Get(leaf.Path)
	return found && object.Holds(value, leaf.Value)
}

func (j judge) pruned(leaf object.Leaf) problem {
	p := problem{severity: report.Error, code: fieldPruned, direction: j.direction, path: j.shown(leaf.Path, j.back)}
	switch j.prunedBy {
	case "":
		p.message = fmt.Sprintf("%s loses %s: no webhook converts it, and the schema of %s prunes it. Add the field to that schema, or add a webhook",
			j.converting(p.direction), p.path, j.to)
		return p
	case j.from:
		p.direction = direction{j.to, j.from}
	}
	p.message = fmt.Sprintf("%s loses %s: the webhook hands it on, but in a place that the schema of %s prunes. "+
		"Add that place to the schema, or make the webhook use one that it has", j.converting(p.direction), p.path, j.prunedBy)
	return p
}

// dropped describes a loss that is the webhook's doing, as far as the route shows. Its code is empty if it is none.
func (j judge) dropped(leaf object.Leaf) problem {
	p, after := problem{severity: report.Error, code: fieldLost}, j.back
	hasPlace := j.def.Schema(j.to).Has(leaf.Path)
	switch {
	case j.converted == nil:
	case holds(j.converted, leaf):
		p.direction = direction{j.to, j.from}
	case leaf.Path.HasPrefix(compare.Labels):
		p.direction, after = j.direction, j.converted
	case hasPlace:
		p.direction = j.direction
	}
	p.path = j.shown(leaf.Path, after)
	now, changed := after.Get(leaf.Path)
	verb, advice := "drops", j.fix
	if changed {
		verb = "changes"
	}
	_, parentKept := after.Get(leaf.Path[:len(leaf.Path)-1])
	switch {
	case leaf.Path.HasPrefix(compare.Labels):
		p.code = labelLost
	case leaf.Path.HasPrefix(compare.Annotations):
		p.code = annotationLost
	case !changed && (leaf.Value == false || object.Equal(leaf.Value, int64(0))):
		p.path = j.pattern(leaf.Path)
		switch preset, refilled := j.def.Schema(j.from).Default(after).Get(leaf.Path); {
		case !refilled:
			p.severity, p.code, verb = report.Warning, zeroDropped, "drops false or 0 at"
			advice = "That is harmless only if unset means the same. Otherwise make the Go field a pointer"
		case object.Equal(preset, leaf.Value):
			return problem{}
		default:
			verb, advice = "drops false or 0, which the schema's default then replaces, at", "Make the Go field a pointer"
		}
	case j.origin == fromSchema && isRounded(leaf, now):
		p.severity, p.code, verb = report.Warning, precisionLost, "changes an integer above 2^53 at"
		advice = "Keep it in an int64 all the way, or give the field a maximum"
	case j.origin == fromSchema && parentKept && leaf.Path[len(leaf.Path)-1].Key == generate.FreeKey:
		p.severity, p.code, p.path, verb = report.Warning, freeFieldLost, j.pattern(leaf.Path[:len(leaf.Path)-1]), "drops unknown keys from"
		advice = "The schema keeps any key there. That is harmless only if the operator reads no others than its Go type has"
	case !hasPlace && j.sent == nil:
		advice = fmt.Sprintf("The schema of %s has no such path, so the webhook must move it, or the schema prunes it. %s", j.to, j.fix)
	}
	p.message = fmt.Sprintf("%s %s %s. %s", j.converting(p.direction), verb, p.path, advice)
	return p
}

// isRounded reports that the generated large integer has passed through a float64. Any other change of it,
// such as an int32 makes, would damage real values too, and so counts as a loss.
func isRounded(leaf object.Leaf, now any) bool {
	return leaf.Value == any(generate.Huge) && object.Equal(now, generate.Huge-1)
}

// shown returns the path to report for a lost leaf: the whole part that after lacks, so that a status
// that is dropped is one finding, and not one for each field.
func (j judge) shown(place object.Path, after object.Object) object.Path {
	if place[0].Key == "metadata" {
		if place[len(place)-1].Key == canary {
			return place[:len(place)-1]
		}
		return place
	}
	end := len(place)
	for ; end > 1; end-- {
		if _, kept := after.Get(place[:end-1]); kept {
			break
		}
	}
	// A parent may be gone only because its one field is, and omitempty took the rest.
	for ; end < len(place); end++ {
		value, _ := j.original.Get(place[:end])
		if fields, ok := value.(map[string]any); !ok || len(fields) > 1 || j.def.Schema(j.from).IsMap(place[:end]) {
			break
		}
	}
	return j.pattern(place[:end])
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
	return []problem{{severity: report.Error, code: wrongType, direction: j.direction, path: path.Pattern(),
		message: fmt.Sprintf("%s gives %s a type that the schema of %s does not allow. Server-side apply then fails, and other writes erase managedFields. %s",
			j.converting(j.direction), path.Pattern(), j.to, j.fix)}}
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
