package ready

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/utils/ptr"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// Conversion returns once the API server gets an answer from the CRD's conversion webhook. A refusal is an
// answer: whether the answers are right is for `verify` to say. It needs get and list on the resource.
//
// A list proves nothing, since it may be empty, cached, or all at the version asked for. A GET always reads
// etcd, so reading one object at two versions must call the webhook. With no object, a dry-run create at a
// version other than the storage version does. Where neither can be done, nothing waits on the webhook
// that this could test, and it returns nil. The dry-run goes to the namespace, or with none to that of the webhook.
func Conversion(ctx context.Context, client *kube.Client, def *crd.Definition, namespace string) error {
	if err := converts(ctx, client, def, namespace); !kube.IsConversionRefused(err) {
		return err
	}
	return nil
}

// Converts is Conversion, for which a refusal is an error.
func Converts(ctx context.Context, client *kube.Client, def *crd.Definition) error {
	return converts(ctx, client, def, "")
}

func converts(ctx context.Context, client *kube.Client, def *crd.Definition, namespace string) error {
	if !def.HasWebhook() || len(def.Spec.Versions) < 2 || len(def.Served()) == 0 {
		return nil
	}
	if namespace == "" {
		namespace = "default"
		if service := def.ClientConfig().Service; service != nil {
			namespace = service.Namespace
		}
	}
	var refusal error
	waited := false
	err := client.Await(ctx, func() error {
		err := convertOne(ctx, client.Once(), def, namespace)
		if kube.IsConversionRefused(err) {
			refusal = fault.Refusedf("the conversion webhook of CRD %s (%s) refuses an object: %w", def.Name, def.Webhook(), err)
			return nil
		}
		waited = kube.IsConversion(err) || waited && ctx.Err() != nil
		return err
	})
	switch {
	case err == nil:
		return refusal
	case waited && !kube.Says(err, "request to convert CR"):
		return fmt.Errorf("the conversion webhook of CRD %s (%s) does not answer: %w. "+
			"Check that its pods are ready, and the Service, path and caBundle in the CRD's spec.conversion", def.Name, def.Webhook(), err)
	}
	return fmt.Errorf("trying the conversion webhook of CRD %s (%s): %w", def.Name, def.Webhook(), err)
}

func convertOne(ctx context.Context, client *kube.Client, def *crd.Definition, namespace string) error {
	served := def.Served()
	// While its cache cannot fill, a version may answer a list with 429 and no cause. Another may know more.
	var first kube.Item
	var err error
	for _, version := range served {
		first, err = kube.First(ctx, client, kube.Query{Resource: kube.ResourceOf(def, version), MetadataOnly: true})
		if err == nil || kube.IsConversion(err) {
			break
		}
	}
	if err != nil {
		return notServedYet(err)
	}
	if !first.Exists() {
		return createOne(ctx, client, def, namespace)
	}
	for _, version := range served {
		item, err := client.Get(ctx, kube.ResourceOf(def, version), first.Namespace(), first.Name())
		if err != nil {
			return notServedYet(err)
		}
		if !item.Exists() {
			return kube.NotYet(errors.New("the object that was to be converted has just been deleted"))
		}
	}
	return nil
}

// notServedYet waits out the moment between a CRD's change and the server's acting on it.
func notServedYet(err error) error {
	if kube.IsNotFound(err) {
		return kube.NotYet(err)
	}
	return err
}

func createOne(ctx context.Context, client *kube.Client, def *crd.Definition, namespace string) error {
	served := def.Served()
	i := slices.IndexFunc(served, func(version string) bool { return version != def.Storage() })
	if i < 0 {
		return nil
	}
	r, probe := kube.ResourceOf(def, served[i]), object.Object{}
	if schema := def.Schema(served[i]); schema != nil {
		probe, _ = least(schema.Structural).(map[string]any)
		if spec, ok := schema.Structural.Properties["spec"]; ok {
			probe = probe.With(object.Keys("spec"), least(&spec))
		}
	}
	metadata := map[string]any{"generateName": "upgrade-probe-"}
	if r.Namespaced {
		metadata["namespace"] = namespace
	}
	probe = probe.With(object.Keys("metadata"), metadata)
	probe["apiVersion"], probe["kind"] = r.APIVersion, r.Kind

	_, err := client.Create(ctx, r, probe, kube.Write{DryRun: true})
	if err == nil || kube.Passing(err) || kube.IsConversion(err) || ctx.Err() != nil {
		return err
	}
	// Validation, admission and RBAC all come before conversion.
	client.Log.Info("the conversion webhook was not tried: there is no object to convert, and a dry-run create was refused",
		"crd", def.Name, "cause", err.Error())
	return nil
}

// least returns a small value that is likely to satisfy a schema. It does not try to meet patterns or rules.
func least(node *structural.Structural) any {
	const longest = 256
	limits := ptr.Deref(node.ValueValidation, structural.ValueValidation{})
	atLeast := func(bound *int64, floor int64) int { return int(max(floor, min(ptr.Deref(bound, 0), longest))) }
	switch {
	case node.Default.Object != nil:
		return node.Default.Object
	case len(limits.Enum) > 0:
		return limits.Enum[0].Object
	case node.Type == "boolean":
		return false
	case node.Type == "string":
		return strings.Repeat("a", atLeast(limits.MinLength, 1))
	case node.Type == "array":
		items := []any{}
		for node.Items != nil && len(items) < atLeast(limits.MinItems, 0) {
			items = append(items, least(node.Items))
		}
		return items
	case node.Type == "integer" || node.Type == "number" || node.XIntOrString:
		if limits.Minimum == nil {
			return int64(1)
		}
		if limits.ExclusiveMinimum {
			return int64(math.Floor(*limits.Minimum)) + 1
		}
		return int64(math.Ceil(*limits.Minimum))
	}
	fields := map[string]any{}
	for _, key := range limits.Required {
		if property, ok := node.Properties[key]; ok {
			fields[key] = least(&property)
		}
	}
	return fields
}
