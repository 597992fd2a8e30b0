package verify

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/webhook"
	"github.com/upgrade/upgrade/pkg/report"
)

const (
	// maxParents bounds the objects, in the schema of one version, whose fields are left out in turn.
	maxParents = 300
	// maxPartialFailures bounds how often one direction of a webhook is made to crash or refuse.
	maxPartialFailures = 30
)

// partials sends a webhook the objects that server-side apply makes. To work out who owns what, the API server
// converts objects that hold one manager's fields alone, and validates none of them.
type partials struct {
	*checker
	way direction
	// needed has the places that the webhook cannot do without.
	needed   []object.Path
	failures int
}

func (p *partials) check(ctx context.Context, accepted []object.Object) error {
	// Of a server's metadata, only what a manager can own is left.
	whole := accepted[0].Without(namespacePath)
	least := p.source(p.way.from).Keep(whole, nil)
	for _, path := range []object.Path{metadataPath, specPath, statusPath} {
		if _, has := whole.Get(path); !has {
			continue
		}
		if err := p.try(ctx, path, whole.Without(path), least.Without(path)); err != nil {
			return err
		}
		if err := p.try(ctx, path, whole.With(path, nil), least.With(path, nil)); err != nil {
			return err
		}
	}
	if status, has := whole["status"]; has && len(p.needed) == 0 {
		head := object.Object{"apiVersion": whole.APIVersion(), "kind": whole.Kind(), "status": status}
		for _, obj := range []object.Object{head, head.With(metadataPath, nil).With(specPath, nil)} {
			if err := p.try(ctx, nil, obj, obj); err != nil {
				return err
			}
		}
	}
	return p.leaveOutFields(ctx, accepted)
}

// leaveOutFields takes each field out of its parent in turn, required ones too, from the top down.
// One review has the cases of one parent, cut down to that parent.
func (p *partials) leaveOutFields(ctx context.Context, accepted []object.Object) error {
	type parent struct {
		obj  object.Object
		path object.Path
	}
	source, seen := p.source(p.way.from), map[string]bool{}
	var queue []parent
	for _, obj := range accepted {
		queue = append(queue, parent{obj, specPath}, parent{obj, statusPath})
	}
	for sent := 0; len(queue) > 0 && sent < maxParents && p.failures < maxPartialFailures; queue = queue[1:] {
		obj, path := queue[0].obj, queue[0].path
		value, _ := obj.Get(path)
		if items, ok := value.([]any); ok && len(items) > 0 {
			queue = append(queue, parent{obj, path.Index(0)})
		}
		fields, _ := value.(map[string]any)
		var all, fresh []object.Path
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			field := path.Key(key)
			all, queue = append(all, field), append(queue, parent{obj, field})
			if pattern := source.Pattern(field).String(); !seen[pattern] {
				seen[pattern], fresh = true, append(fresh, field)
			}
		}
		if len(fresh) == 0 {
			continue
		}
		sent++
		small := source.Keep(obj, slices.Concat(all, p.needed))
		batch := []object.Object{small.With(path, map[string]any{})}
		for _, field := range fresh {
			batch = append(batch, small.Without(field))
		}
		if _, err := p.direct.review(ctx, p.way.to, batch...); err == nil {
			continue
		} else if webhook.KindOf(err) == 0 {
			return err
		}
		// The whole object is known to pass, so a failure without one field is that field's doing.
		known := len(p.needed)
		for i, field := range fresh {
			if err := p.try(ctx, field, obj.Without(field), batch[i+1]); err != nil {
				return err
			}
		}
		if len(p.needed) == known {
			if err := p.try(ctx, path, obj.With(path, map[string]any{}), batch[0]); err != nil {
				return err
			}
		}
	}
	return nil
}

// try sends an object that lacks what is at a place. small is the example, if it fails in the same way.
func (p *partials) try(ctx context.Context, place object.Path, obj, small object.Object) error {
	_, err := p.direct.review(ctx, p.way.to, obj)
	f, failed := asFailure(err)
	if !failed {
		return err
	}
	// If the object was sent with null metadata, the API server fails whatever the webhook answers.
	// If it was sent with none, the answer must have some.
	if _, has := obj["metadata"]; f.cause.Kind == webhook.NoMetadata && (has || place == nil) {
		return nil
	}
	p.failures++
	if f.cause.Kind != webhook.NoMetadata {
		p.needed = append(p.needed, place)
	}
	if found, isNew := p.recordPartial(ctx, f, p.source(p.way.from).Pattern(place), obj); isNew {
		if _, err := p.direct.review(ctx, p.way.to, small); webhook.KindOf(err) == f.cause.Kind {
			found.example = small
		}
	}
	return nil
}

// recordPartial records a failure on an object that lacks what is at path.
func (c *checker) recordPartial(ctx context.Context, f failure, path object.Path, obj object.Object) (*cause, bool) {
	// Any user can send one that the schema allows. Few webhooks expect one with no spec, though.
	if f.cause.Kind == webhook.Crashed && len(path) > 1 && len(c.def.Schema(versionOf(obj)).Validate(ctx, obj)) == 0 {
		return c.recordFailure(f, subjectOf(fromSchema, obj), &culprit{path: path, isMissing: true, example: obj})
	}
	what := fmt.Sprintf("%s %s that lacks %s", a(c.kind()), versionOf(obj), path)
	if len(path) == 0 {
		what = fmt.Sprintf("%s %s that has only a status", a(c.kind()), versionOf(obj))
	}
	const why = "Server-side apply sends such objects, whatever the schema requires"
	const convertAnyway = "Convert what is there, and leave validation to admission"
	p := problem{severity: report.Warning, code: partialRefused, direction: f.direction, path: path,
		message:  fmt.Sprintf("the webhook refuses %s: %s. %s. %s", what, f.cause.Cause, why, convertAnyway),
		together: fmt.Sprintf("the webhook refuses %s that lacks one of these. %s. %s", a(c.kind()), why, convertAnyway),
		line:     f.line(path, "without it, ")}
	switch f.cause.Kind {
	case webhook.Crashed:
		p.severity, p.code = report.Error, partialCrash
		p.message = fmt.Sprintf("the webhook crashes on %s: %s. %s. %s, so that it checks each pointer", what, f.cause.Cause, why, c.fix)
		p.together = fmt.Sprintf("the webhook crashes on %s that lacks one of these. %s. %s, so that it checks each pointer", a(c.kind()), why, c.fix)
	case webhook.NoMetadata:
		p.code, p.together = metadataMissing, ""
		p.message = fmt.Sprintf("the webhook returns no metadata for %s, and the API server wants some. %s. Always return at least `metadata: {}`", what, why)
	}
	found, isNew := c.record(p, subjectOf(fromSchema, obj))
	if isNew {
		found.example = obj
	}
	return found, isNew
}
