package verify

import (
	"fmt"
	"slices"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/generate"
	"github.com/upgrade/upgrade/internal/conversion/verdict"
	"github.com/upgrade/upgrade/pkg/report"
)

// losses judges those of the values that did not come back which are wanted.
func (j judge) losses(wanted func(object.Leaf) bool) (problems []problem, verdicts verdict.Verdicts, err error) {
	lost := slices.DeleteFunc(j.lost(), func(leaf object.Leaf) bool { return j.isStash(leaf) || !wanted(leaf) })
	if len(lost) == 0 {
		return nil, verdicts, nil
	}
	byAdmission := j.byAdmission(lost)
	var suspects []object.Leaf
	for _, leaf := range lost {
		if !byAdmission[leaf.Path.String()] {
			suspects = append(suspects, leaf)
			continue
		}
		path := j.shown(leaf.Path, j.back)
		problems = append(problems, problem{severity: report.Info, code: admissionChange, path: path.Pattern(), message: fmt.Sprintf(
			"admission changes %s of %s, so a dry-run cannot show whether conversion keeps it", path.Pattern(), a(j.original.Kind()))})
	}
	if verdicts, err = j.verdicts(suspects); err != nil {
		return nil, verdicts, err
	}
	isPruned := func(object.Path) bool { return !j.def.HasWebhook() && j.sent == nil }
	if j.unpruned != nil {
		lostAnyway := places(j.rules.Lost(j.original, j.unpruned))
		isPruned = func(place object.Path) bool { return !lostAnyway[place.String()] && !place.HasPrefix(compare.Labels) }
	}
	for _, change := range verdicts.Changes {
		switch {
		case j.accepted.Covers(j.general(change)):
		case isPruned(change.Place):
			problems = append(problems, j.pruned(change))
		default:
			problems = append(problems, j.dropped(change))
		}
	}
	return problems, verdicts, nil
}

// lost lists the values that are not where they were.
func (j judge) lost() (lost []object.Leaf) {
	if j.back != nil {
		lost = j.rules.Lost(j.original, j.back)
	}
	if j.converted == nil {
		return lost
	}
	// A label that comes back is still lost to every selector at the other version.
	known := places(lost)
	labels := j.rules.Lost(object.Object{}.With(compare.Labels, j.original.Map("metadata", "labels")), j.converted)
	return append(slices.DeleteFunc(labels, func(leaf object.Leaf) bool { return known[leaf.Path.String()] }), lost...)
}

// verdicts asks the webhook itself if it can, and else the API server.
func (j judge) verdicts(suspects []object.Leaf) (verdict.Verdicts, error) {
	trip := j.trip()
	if trip.Probe = j.probe; j.probe != nil {
		if verdicts, err := trip.Judge(suspects); err == nil || j.dryRuns == nil {
			return verdicts, err
		}
	}
	if j.def.HasWebhook() {
		trip.Probe, trip.ProbesBack = j.dryRuns, true
	}
	return trip.Judge(suspects)
}

// byAdmission returns the places of the losses that are not conversion's doing.
func (j judge) byAdmission(lost []object.Leaf) map[string]bool {
	found := map[string]bool{}
	if j.control != nil {
		if before, after, err := j.control(); err == nil {
			found = places(j.rules.Lost(before, after))
		}
	}
	// Admission may also rewrite a field that has another name at the storage version. A field that is gone
	// is not put down to it: that is how a pod of an older release shows, beside the one that answers directly.
	if j.directBack != nil {
		direct := j.directBack()
		for _, leaf := range lost {
			now, changed := j.back.Get(leaf.Path)
			if changed && !object.Equal(now, j.rules.Schema.DefaultAt(leaf.Path)) && holds(direct, leaf) {
				found[leaf.Path.String()] = true
			}
		}
	}
	return found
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

// general returns a change with any key in place of those that were made up, which mean nothing to a user.
func (j judge) general(change verdict.Change) verdict.Change {
	last := len(change.Place) - 1
	switch {
	case j.origin != fromSchema:
	case change.Place[last].Key == canary:
		change.Place, change.Path = change.Place[:last], change.Path[:last]
		change.Place, change.Path = change.Place.Any(), change.Path.Any()
	case change.Place[0].Key != "metadata" && !j.rules.Schema.Declares(change.Place):
		for last > 1 && !j.rules.Schema.Declares(change.Place[:last]) {
			last--
		}
		change.Path = change.Path[:last].Deep()
	}
	return change
}

// problem starts the problem of a change. Its path is that of the whole part which after lacks.
func (j judge) problem(which code, change verdict.Change, after object.Object) problem {
	place := j.shown(change.Place, after)
	p := problem{severity: report.Error, code: which}.about(j.general(change), j.rules.Schema.Pattern(place), j.origin == fromCluster)
	if len(place) < len(change.Place) && change.Kind == verdict.Dropped {
		before, _ := j.original.Get(place)
		now, _ := after.Get(place)
		if !j.isOverwritten(place, after) {
			now = nil
		}
		whole := j.trip().Change(verdict.Dropped, place, before, now)
		line := whole.Report(j.origin == fromCluster)
		p.line.Before, p.line.After, p.line.Message = line.Before, line.After, line.Message
		if whole.Cause == verdict.Both {
			p.change.Cause = verdict.Both
		}
	}
	return p
}

func (j judge) pruned(change verdict.Change) problem {
	p := j.problem(fieldPruned, change, j.back)
	if p.direction = j.direction; j.prunedBy == "" {
		const advice = "Add the field to that schema, or add a webhook"
		p.message = fmt.Sprintf("%s loses %s: no webhook converts it, and the schema of %s prunes it. %s", j.converting(p.direction), p.path, j.to, advice)
		p.together = fmt.Sprintf("%s loses these fields: no webhook converts them, and the other schema prunes them. %s", j.convertingAny(), advice)
		return p
	}
	if j.prunedBy == j.from {
		p.direction = direction{j.to, j.from}
	}
	const advice = "Add that place to the schema, or make the webhook use one that it has"
	p.message = fmt.Sprintf("%s loses %s: the webhook hands it on, but in a place that the schema of %s prunes. %s",
		j.converting(p.direction), p.path, j.prunedBy, advice)
	p.together = fmt.Sprintf("%s loses these fields: the webhook hands each on, but in a place that the schema prunes. %s", j.convertingAny(), advice)
	return p
}

// dropped describes a loss that is the webhook's doing, as far as the route shows.
func (j judge) dropped(change verdict.Change) problem {
	place := change.Place
	way, after := direction{}, j.back
	switch {
	case j.converted == nil:
	case holds(j.converted, object.Leaf{Path: place, Value: change.Before}), change.Kind == verdict.Dropped && change.MovedTo != nil:
		way = direction{j.to, j.from}
	case place.HasPrefix(compare.Labels):
		way, after = j.direction, j.converted
	case j.def.Schema(j.to).Has(place) && change.After == nil:
		way = j.direction
	}
	p := j.problem(fieldLost, change, after)
	p.direction = way
	verb, verbs, what, why, advice := "drops", "drops or changes", "these fields", "", j.fix
	if change.Kind == verdict.Changed {
		verb = "changes"
	}
	at := func(path object.Path) { p.path, p.line = path, p.about(*p.change, path, j.origin == fromCluster).line }
	_, parentKept := after.Get(place[:len(place)-1])
	switch {
	case place.HasPrefix(compare.Labels):
		p.code, what = labelLost, "these labels"
	case place.HasPrefix(compare.Annotations):
		p.code, what = annotationLost, "these annotations"
	case change.Kind == verdict.Emptied && (j.origin == fromSchema || object.IsEmpty(change.Before, object.ZeroScalar)):
		at(change.Path)
		p.severity, p.code, verb, verbs = report.Warning, zeroDropped, "drops an empty value at", "drops an empty value at"
		advice = "That is harmless only if unset means the same. Otherwise make the Go field a pointer"
		// Every Go field that is no pointer does this, so it takes a real object to make it a warning.
		if j.origin == fromSchema && object.IsEmpty(change.Before, object.ZeroScalar) && !change.WasDefault {
			p.severity = report.Info
		}
	case j.origin == fromSchema && isRounded(change):
		p.severity, p.code, verb, verbs = report.Warning, precisionLost, "changes an integer above 2^53 at", "changes an integer above 2^53 at"
		advice = "Keep it in an int64 all the way, or give the field a maximum"
	case j.origin == fromSchema && parentKept && place[len(place)-1].Key == generate.FreeKey:
		at(change.Path[:len(place)-1])
		p.line.Message = "an unknown key is dropped"
		p.severity, p.code, verb, verbs = report.Warning, freeFieldLost, "drops unknown keys from", "drops unknown keys from"
		advice = "The schema keeps any key there. That is harmless only if the operator reads no others than its Go type has"
	case p.change.Cause == verdict.Both:
		why = ", although both versions have a place for the value"
	case p.change.Cause == verdict.NoRoom:
		why, advice = ", as the older version has no such field", "Any update by one of its clients loses the value. Stash it in an annotation. "+j.fix
	default:
		why, advice = ", as the newer version has no such field", "Move the value to its successor, or stash it in an annotation. "+j.fix
	}
	p.message = fmt.Sprintf("%s %s %s%s. %s", j.converting(p.direction), verb, p.path, why, advice)
	p.together = fmt.Sprintf("%s %s %s%s. %s", j.convertingAny(), verbs, what, why, advice)
	return p
}

// isRounded reports that the generated large integer has passed through a float64. Any other change of it,
// such as an int32 makes, would damage real values too, and so counts as a loss.
func isRounded(change verdict.Change) bool {
	return change.Before == any(generate.Huge) && object.Equal(change.After, generate.Huge-1)
}

// shown returns the place to report for a lost leaf: the whole part that after lacks, so that a status
// that is dropped is one path, and not one for each field.
func (j judge) shown(place object.Path, after object.Object) object.Path {
	if place[0].Key == "metadata" {
		if place[len(place)-1].Key == canary {
			return place[:len(place)-1]
		}
		return place
	}
	end := len(place)
	if j.isOverwritten(place[:end-1], after) {
		return place[:end-1]
	}
	for ; end > 1; end-- {
		if _, kept := after.Get(place[:end-1]); kept {
			break
		}
	}
	// A parent may be gone only because its one field is, and omitempty took the rest.
	for ; end < len(place); end++ {
		value, _ := j.original.Get(place[:end])
		if fields, ok := value.(map[string]any); !ok || len(fields) > 1 || j.rules.Schema.IsMap(place[:end]) || place[end].Key == generate.FreeKey {
			break
		}
	}
	return place[:end]
}

// isOverwritten reports a map that after has with other keys, and with none of its own.
func (j judge) isOverwritten(place object.Path, after object.Object) bool {
	before, _ := j.original.Get(place)
	now, _ := after.Get(place)
	was, _ := before.(map[string]any)
	is, _ := now.(map[string]any)
	for key := range is {
		if _, had := was[key]; had {
			return false
		}
	}
	return len(is) > 0 && j.rules.Schema.IsMap(place)
}

// judged counts the verdicts on each kind of value at each field, as probes are too dear to repeat for every object.
type judged map[string]int

const (
	// How often a value is shown to have moved before that is taken for granted. A real value is worth more looks.
	generatedLooks, realLooks = 3, 25
)

func (judged) key(j judge, leaf object.Leaf) string {
	kind := fmt.Sprintf("%T", leaf.Value)
	if _, isBool := leaf.Value.(bool); isBool || leaf.Value == any(generate.Huge) ||
		object.IsEmpty(leaf.Value, object.OmitEmpty) || len(j.rules.Schema.Enum(leaf.Path)) > 0 {
		kind = string(object.JSON(leaf.Value))
	}
	_, comesBack := j.back.Get(leaf.Path)
	return fmt.Sprint(j.origin, j.direction, j.rules.Schema.Pattern(leaf.Path), kind, comesBack)
}

func (k judged) knows(j judge, leaf object.Leaf) bool {
	looks := k[k.key(j, leaf)]
	return looks >= realLooks || looks >= generatedLooks && j.origin == fromSchema
}

// add notes verdicts. A real object's loss is judged each time, as a finding counts the objects that have it.
func (k judged) add(j judge, verdicts verdict.Verdicts) {
	moved := map[string]bool{}
	for _, leaf := range verdicts.Moved {
		moved[k.key(j, leaf)] = true
	}
	for key := range moved {
		k[key]++
	}
	for _, change := range verdicts.Changes {
		key := k.key(j, object.Leaf{Path: change.Place, Value: change.Before})
		if k[key] = 0; j.origin == fromSchema {
			k[key] = generatedLooks
		}
	}
}
