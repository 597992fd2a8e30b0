package crd

import (
	"context"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/common"

	"github.com/upgrade/upgrade/internal/api/object"
)

// Validate returns why the server would refuse to create the object, its metadata apart.
// The errors quote values.
func (s *Schema) Validate(ctx context.Context, obj object.Object) field.ErrorList {
	return s.validate(ctx, obj, nil)
}

// Unfit lists the places in an object that hold a value which their enum lacks, or that are required and unset.
func (s *Schema) Unfit(obj object.Object) (places []object.Path) {
	if s == nil {
		return nil
	}
	for _, problem := range validation.ValidateCustomResource(nil, map[string]any(obj), s.values()) {
		place, err := object.ParsePath("." + problem.Field)
		if err == nil && (problem.Type == field.ErrorTypeNotSupported || problem.Type == field.ErrorTypeRequired) && s.Declares(place) {
			places = append(places, place)
		}
	}
	return places
}

// ValidateUpdate is Validate for an update of old, which rules of transition apply to.
func (s *Schema) ValidateUpdate(ctx context.Context, obj, old object.Object) field.ErrorList {
	return s.validate(ctx, obj, map[string]any(old))
}

func (s *Schema) validate(ctx context.Context, content map[string]any, old any) field.ErrorList {
	if errs := s.checkValues(ctx, content); len(errs) > 0 {
		return errs
	}
	return s.checkRules(ctx, content, old)
}

// NewlyRefuses returns what this schema holds against an object that is stored already, and that an earlier schema
// did not hold against it as it was then. Rules see it as in an update that changes nothing.
func (s *Schema) NewlyRefuses(ctx context.Context, obj object.Object, earlier *Schema, was object.Object) field.ErrorList {
	values := s.checkValues(ctx, obj)
	if len(values) > 0 {
		// A message quotes the bound or the enum, which may have changed while the value still breaks it.
		known := earlier.checkValues(ctx, was)
		values = slices.DeleteFunc(values, func(problem *field.Error) bool {
			return slices.ContainsFunc(known, func(old *field.Error) bool { return old.Field == problem.Field && old.Type == problem.Type })
		})
	}
	if len(values) > 0 {
		return values
	}
	rules := s.checkRules(ctx, obj, map[string]any(obj))
	if len(rules) == 0 {
		return nil
	}
	known := earlier.checkRules(ctx, was, map[string]any(was))
	return slices.DeleteFunc(rules, func(problem *field.Error) bool {
		return slices.ContainsFunc(known, func(old *field.Error) bool { return old.Error() == problem.Error() })
	})
}

// RefusesChange returns what the rules hold against an update, and not against the object's staying as it is.
func (s *Schema) RefusesChange(ctx context.Context, obj, old object.Object) field.ErrorList {
	problems := s.checkRules(ctx, obj, map[string]any(old))
	if len(problems) == 0 {
		return nil
	}
	known := s.checkRules(ctx, old, map[string]any(old))
	return slices.DeleteFunc(problems, func(problem *field.Error) bool {
		return slices.ContainsFunc(known, func(old *field.Error) bool { return old.Field == problem.Field && old.Detail == problem.Detail })
	})
}

// Ratchets reports whether a server that ratchets validation, as Kubernetes does from 1.30, takes an update
// of a stored object that changes only its metadata.
func (s *Schema) Ratchets(ctx context.Context, stored object.Object) bool {
	if s == nil {
		return true
	}
	old, updated := map[string]any(stored), map[string]any(stored.With(object.Keys("metadata", "labels", "updated"), "true"))
	correlated := common.NewCorrelatedObject(updated, old, &model.Structural{Structural: s.Structural})
	errs := validation.ValidateCustomResourceUpdate(nil, updated, old, s.values(), validation.WithRatcheting(correlated))
	if errs = append(errs, objectmeta.Validate(ctx, nil, updated, s.Structural, false)...); len(errs) == 0 && s.rules() != nil {
		errs, _ = s.rules().Validate(ctx, nil, s.Structural, updated, old, celconfig.RuntimeCELCostBudget, cel.WithRatcheting(correlated))
	}
	return len(errs) == 0
}

func (s *Schema) checkValues(ctx context.Context, content map[string]any) field.ErrorList {
	if s == nil {
		return nil
	}
	return slices.Concat(validation.ValidateCustomResource(nil, content, s.values()),
		objectmeta.Validate(ctx, nil, content, s.Structural, false), listtype.ValidateListSetsAndMaps(nil, s.Structural, content))
}

// checkRules runs the CEL rules. old is nil for a create.
func (s *Schema) checkRules(ctx context.Context, content map[string]any, old any) field.ErrorList {
	if s == nil || s.rules() == nil {
		return nil
	}
	errs, _ := s.rules().Validate(ctx, nil, s.Structural, content, old, celconfig.RuntimeCELCostBudget)
	return errs
}
