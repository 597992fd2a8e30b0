package write

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// Creatable returns the part of an object that a create stores.
func (w *Writer) Creatable(obj object.Object) object.Object {
	obj = obj.Unassigned().Without(managedfields.Path).FoldStringData()
	if w.Resource.HasStatus {
		obj = obj.Without(object.Keys("status"))
	}
	return obj
}

// CheckCreated refuses an object that is not what a create asked for.
func (w *Writer) CheckCreated(req Request, stored object.Object) error {
	u := w.newUpdate(req)
	return w.judge(&u, stored)
}

// predictCreate finds out whether the server would store all of an object. kube.ErrExists comes only after validation
// and admission have passed. For a replacement, Expected is then still what a create would store.
func (w *Writer) predictCreate(ctx context.Context, p *Prediction, depth Depth) (err error) {
	if p.Expected, err = p.underSchema(); err != nil {
		return err
	}
	if size := len(object.JSON(p.After)); size > maxStoredBytes {
		return fault.Refusedf("it would be %d bytes, and etcd stores at most 1.5 MiB. Make it smaller", size)
	}
	if unmet, _ := p.unmet(p.differences(p.Expected), p.Expected); len(unmet) > 0 && w.Schema != nil {
		return schemaUndoes(p.After, unmet)
	}
	if depth == SchemaOnly {
		return p.validate(ctx)
	}
	answer, err := w.dryRun(ctx, p)
	if errors.Is(err, kube.ErrExists) && p.Original != nil {
		var previewErr error
		if answer, previewErr = w.previewReplacement(ctx, p); previewErr != nil {
			return previewErr
		}
	}
	if answer == nil {
		return err
	}
	p.Expected, p.Shown = answer, true
	if err := w.judge(&p.update, answer); err != nil {
		return err
	}
	w.warnOfComeback(p)
	return err
}

// previewReplacement returns what a create would store if the name were free, or nil if the server does not tell.
// It dry-runs the create under another name. A value that admission makes from the name is then no fault:
// that is one which comes again under the same alias, and not under a second.
func (w *Writer) previewReplacement(ctx context.Context, p *Prediction) (object.Object, error) {
	alias := aliasOf(p.sent.Name())
	answer, err := w.previewUnderAlias(ctx, p.sent, alias)
	if answer == nil || p.checkValues(p.differences(answer), answer) == nil {
		return answer, err
	}
	again, err := w.previewUnderAlias(ctx, p.sent, alias)
	other, otherErr := w.previewUnderAlias(ctx, p.sent, aliasOf(p.sent.Name()))
	for _, change := range object.Diff(answer, other) {
		repeated, _ := again.Get(change.Path)
		if sent, ok := p.sent.Get(change.Path); ok && other != nil && object.Equal(repeated, change.Old) {
			answer = answer.With(change.Path, sent)
		}
	}
	return answer, cmp.Or(err, otherErr)
}

func aliasOf(name string) string {
	const longestStem, unique = 40, 8
	return strings.TrimRight(name[:min(max(len(name)-unique, 1), longestStem)], ".-") + rand.String(unique)
}

// previewUnderAlias tries twice, as an object may have to repeat its name, like a Job in its labels.
func (w *Writer) previewUnderAlias(ctx context.Context, obj object.Object, alias string) (object.Object, error) {
	name := obj.Name()
	everywhere, _ := object.Decode(bytes.ReplaceAll(object.JSON(obj), object.JSON(name), object.JSON(alias)))
	for _, renamed := range []object.Object{obj, everywhere} {
		renamed = renamed.With(object.Keys("metadata", "name"), alias).With(object.Keys("metadata", "namespace"), obj.Namespace())
		answer, err := w.env.Client.Create(ctx, w.Resource, renamed, kube.Write{DryRun: true})
		if err == nil {
			return object.Decode(bytes.ReplaceAll(object.JSON(answer.Object), []byte(alias), []byte(name)))
		}
		if !fault.OneObject(err) {
			return nil, err
		}
	}
	return nil, nil
}

// sendCreate leaves out status where that is a subresource.
func (w *Writer) sendCreate(ctx context.Context, p *Prediction, dryRun bool) (kube.Item, error) {
	created, err := w.env.Client.Create(ctx, w.Resource, p.sent, kube.Write{DryRun: dryRun, Strict: true})
	if kube.IsConflict(err) {
		err = fmt.Errorf("%w: %w", kube.ErrExists, err)
	}
	return created, err
}

// verifyCreate cannot take a create back: that needs a permission which a step may lack, and a controller may have acted.
func (w *Writer) verifyCreate(_ context.Context, p *Prediction, created kube.Item) (kube.Item, error) {
	if err := w.judge(&p.update, created.Object); err != nil {
		harm, _, _ := strings.Cut(err.Error(), "\n")
		return created, fault.Fatalf("%w: %s", ErrNotWhole, harm)
	}
	return created, nil
}
