package step

import (
	"context"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/migrate/jq"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/redact"
	"github.com/upgrade/upgrade/internal/store"
)

// Trial works out what a step would make of one object after another, and writes nothing. Its lookups read the store
// as that is now. It is safe for concurrent use.
type Trial struct {
	*spec.Step
	Migration *spec.Migration
	run       *run
}

// NewTrial is for a step that has a match.
func NewTrial(env Env, s *spec.Step) Trial {
	r := &run{Env: env, Step: s}
	r.jq = jq.Env{Params: env.Migration.Params, Reader: newReader(r), Secret: env.Confidential}
	return Trial{s, env.Migration, r}
}

// Apply returns the object after the step, or nil if that takes it away. The object is at one of the step's versions.
func (t Trial) Apply(ctx context.Context, obj object.Object) (_ object.Object, err error) {
	r := t.run
	if r.Confidential {
		ctx = redact.Withhold(ctx, &r.Findings.Hidden)
	}
	defer func() { err = r.Findings.Hidden.ScrubError(err) }()
	query := store.Query{Namespace: r.Match.Namespace, Name: r.Match.Name, Labels: r.Match.Labels, Scope: r.Scope}
	if selected, err := r.selects(ctx, &matched{query: query}, obj); err != nil || !selected {
		return obj, err
	}
	switch r.Verb {
	case spec.VerbEdit, spec.VerbRecreate:
		if r.Edit != nil {
			return r.Edit.Settled(ctx, r.jq, r.Match.Where, obj)
		}
	case spec.VerbDelete, spec.VerbMove:
		return nil, nil
	case spec.VerbAssert:
		return obj, r.checkAssertion(ctx, obj)
	default:
	}
	return obj, nil
}
