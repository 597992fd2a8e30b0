package check

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
)

// keeping says how to keep a value that the next schema prunes.
func (l lens) keeping(path object.Path, from, to string) string {
	letGo := fmt.Sprintf("\nto let it go, pass --ignore '%s'", path)
	switch {
	case from != to && l.live.HasWebhook():
		return "while the webhook still converts it, " + l.retiring(from) + letGo
	case from != to && l.next.Serves(from):
		return fmt.Sprintf("add a webhook, or move the value with an edit of %s that sets .apiVersion, in a `phase: post` migration", from) + letGo
	}
	return "keep the field, or move the value in a `phase: pre` migration. If only the new schema has a place for it, park it in an annotation " +
		"for a post migration. Then: " + l.Pending.command(true) + letGo
}

// mending says in which phase a value can be mended. hidden says that the server will prune it for its type.
func (l lens) mending(problem *field.Error, path object.Path, hidden bool) string {
	switch {
	case problem.Type == field.ErrorTypeTypeInvalid && hidden:
		return "under the new type the server would hide what it holds. " + crd.UntypeFirst
	case l.read != l.version && l.live.HasWebhook() && !l.next.HasWebhook():
		return "while the webhook still converts it, " + l.retiring(l.read)
	case holdsBoth(l.live.Schema(l.read), l.next.Schema(l.version), path, problem.Type):
		return "mend the value in a `phase: pre` migration, and: " + l.Pending.command(true)
	case problem.Type == field.ErrorTypeTypeInvalid:
		return "the present schema cannot hold the new type, so convert the value in a `phase: post` migration. Until that has run, " +
			"other writes can erase the object's managedFields: " + l.Pending.command(false)
	}
	return "the present schema may not hold a value that the new one takes, so mend it in a `phase: post` migration: " + l.Pending.command(false)
}

// holdsBoth reports whether it is certain that some value at a path passes both schemas, so that a problem there
// can be mended before the upgrade. Afterwards, the new schema alone counts.
func holdsBoth(old, next *crd.Schema, path object.Path, problem field.ErrorType) bool {
	if !old.Has(path) || problem == field.ErrorTypeTypeInvalid && old.Declares(path) {
		return false
	}
	// A rule of a struct may ask for a field that is new.
	if !next.IsScalar(path) && slices.ContainsFunc(next.Dropped(old), func(gained object.Path) bool { return gained.HasPrefix(path) }) &&
		problem != field.ErrorTypeTooMany && problem != field.ErrorTypeDuplicate {
		return false
	}
	before, after := old.Limits(path), next.Limits(path)
	agree := func(a, b string) bool { return a == "" || b == "" || a == b }
	isShared := func(value any) bool {
		return slices.ContainsFunc(old.Enum(path), func(other any) bool { return object.Equal(value, other) })
	}
	return (len(before.Enum) == 0 || slices.ContainsFunc(next.Enum(path), isShared)) &&
		agree(before.Pattern, after.Pattern) && agree(before.Format, after.Format) &&
		!isAbove(after.Minimum, before.Maximum) && !isAbove(before.Minimum, after.Maximum) &&
		!isAbove(after.MinLength, before.MaxLength) && !isAbove(before.MinLength, after.MaxLength) &&
		!isAbove(after.MinItems, before.MaxItems) && !isAbove(before.MinItems, after.MaxItems) && !old.HasRules(path)
}

func isAbove[T int64 | float64](least, most *T) bool {
	return least != nil && most != nil && *least > *most
}
