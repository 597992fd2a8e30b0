// Package verify finds the faults of a CRD's conversion before they reach stored data. It writes nothing.
//
// Objects come from three sources (the schema, samples, the cluster) and take two routes (straight to
// the webhook, or through the API server by reads and dry-runs). Either way an object makes a round trip
// to another version and back, and the same code judges the result.
package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/conversion/verdict"
	"github.com/upgrade/upgrade/internal/conversion/webhook"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/pkg/report"
)

// DefaultLive is how many live objects are checked one by one, unless Options say otherwise.
const DefaultLive = 100

// Options tune a check. The zero value is ready to use.
type Options struct {
	// Samples are objects to check besides live and generated ones. Those of other kinds are left out.
	Samples []object.Object
	// Ignore covers the losses that the user accepts.
	Ignore []object.Path
	// Accept covers single changes. Draft, if set, takes those that it does not cover.
	Accept verdict.Accepted
	Draft  *verdict.Draft
	// WebhookURL leads to the webhook in place of the CRD's address. InPod allows a call to its Service.
	WebhookURL string
	InPod      bool
	// Seed picks the generated values.
	Seed uint64
	// Live is how many live objects are checked one by one. Twenty times as many are listed to choose from.
	Live int
	// Namespaces, if any, limit the live objects and the dry-runs.
	Namespaces []string
	// Namespace is an existing one, for dry-run creates.
	Namespace string
	// StorageFollows says that `storage` follows for this CRD. Faults that it cures are then only warnings,
	// as an error would keep it from running.
	StorageFollows bool
	Progress       kube.Progress
}

// Permissions lists what Run needs on a custom resource. RBAC does not tell a dry-run from a write.
func Permissions(resource schema.GroupResource, namespaces []string) []rbac.Permission {
	status := schema.GroupResource{Group: resource.Group, Resource: resource.Resource + "/status"}
	var list []rbac.Permission
	for _, namespace := range orAll(namespaces) {
		list = append(list, rbac.On(resource, namespace, "", "get", "list", "create", "patch")...)
		list = append(list, rbac.On(status, namespace, "", "patch")...)
	}
	return list
}

// orAll returns the namespaces, or for none the one that stands for all.
func orAll(namespaces []string) []string {
	if len(namespaces) == 0 {
		return []string{""}
	}
	return namespaces
}

// Run checks the conversion of a CRD on a cluster. Its error is a refusal if it found an error,
// and worth a retry if the webhook stayed down.
func Run(ctx context.Context, client *kube.Client, def *crd.Definition, opts Options, findings *fault.Findings) error {
	opts.Live = cmp.Or(opts.Live, DefaultLive)
	if namespaceFor(def, "any") == "" {
		opts.Namespaces = nil
	}
	if len(opts.Namespaces) > 0 && !slices.Contains(opts.Namespaces, opts.Namespace) {
		opts.Namespace = opts.Namespaces[0]
	}
	fix := "Fix the webhook (" + def.Webhook() + ")"
	if !def.HasWebhook() {
		fix = "Make the schemas agree, or add a conversion webhook"
	}
	c := newChecker(def, opts, fix, cmp.Or(opts.Namespace, "default"))
	c.server = &server{def: def, client: client}
	return c.finish(c.onCluster(ctx), findings)
}

// Offline checks the conversion of a CRD with no cluster: by its webhook, or by its schemas alone if hook is nil.
func Offline(ctx context.Context, hook *webhook.Client, def *crd.Definition, opts Options, findings *fault.Findings) error {
	c := newChecker(def, opts, "Fix the webhook", "default")
	samples, err := c.samples(ctx)
	if err != nil {
		return err
	}
	c.lintMetadata()
	if hook == nil {
		c.compareSchemas()
		return c.finish(nil, findings)
	}
	c.direct = &direct{def: def, hook: hook}
	err = c.directly(ctx, samples)
	// A folder of CRDs may have some that the handler is not meant for, and nothing in them says which.
	if err == nil && def.Spec.Conversion == nil && len(c.tally.passed) == 0 && c.errors() == 0 && !c.compareSchemas() {
		c.direct = nil
	}
	return c.finish(err, findings)
}

// onCluster runs the checks in an order that matters. A finding keeps the message and the example of its first
// occurrence, so the direct route, which gives the most detail, comes first, and live objects come last.
func (c *checker) onCluster(ctx context.Context) error {
	samples, err := c.samples(ctx)
	if err != nil {
		return err
	}
	c.lintMetadata()
	converts := len(c.pairs()) > 0
	if converts && c.def.HasWebhook() {
		if err := c.awaitWebhook(ctx); err != nil {
			return err
		}
		if err := c.dial(ctx); err != nil {
			return err
		}
		if c.direct != nil {
			defer c.direct.hook.Close()
			if err := c.withoutDirect(c.directly(ctx, samples)); err != nil {
				return err
			}
		}
		if err := c.throughServer(ctx, samples); err != nil {
			return err
		}
	} else {
		converts = c.compareSchemas()
	}
	seen, err := c.listLive(ctx)
	if err != nil {
		return err
	}
	if converts {
		if err := c.checkLive(ctx, seen.choose(c.opts.Live)); err != nil {
			return err
		}
	}
	return c.probeApply(ctx, seen)
}

// finish publishes the findings, whether or not the check got to its end.
func (c *checker) finish(err error, findings *fault.Findings) error {
	defer c.publish(c.def.Name, findings)
	if cause, isDown := errors.AsType[down](err); isDown {
		which, advice := webhookDown, "Check that its pods run, and that the CRD's spec.conversion names the right Service, port and path"
		if cause.untrusted() {
			which, advice = certInvalid, "Renew the certificate, or put its authority in the CRD's caBundle"
		}
		c.notef(report.Error, which, "the webhook of %s (%s) gives no answer: %s. %s",
			c.kind(), c.def.Webhook(), cause, advice)
		return fault.Retryf("the conversion webhook of CRD %s (%s) is down: %w", c.def.Name, c.def.Webhook(), err)
	}
	if err != nil {
		return fmt.Errorf("verifying CRD %s: %w", c.def.Name, err)
	}
	c.summarize()
	c.draft()
	groups := slices.DeleteFunc(c.groups(), func(g group) bool { return g[0].severity != report.Error })
	if len(groups) == 0 {
		return nil
	}
	worst, advice := groups[0][0], ""
	if worst.change != nil {
		advice = ".\nIf no user would miss that, " + verdict.HowToAccept
	}
	repeated := fmt.Sprintf(".\n%s: %s", worst.subject.shown(c.def.Name), worst.message)
	findings.Repeats(repeated, "")
	return fault.Refusedf("CRD %s fails the check of its conversion with %s. Nothing was written%s%s",
		c.def.Name, fault.Count(len(groups), "error"), repeated, advice)
}
