// Package check finds out what applying the next release's CRDs to a cluster would break. It writes nothing.
package check

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/verdict"
	"github.com/upgrade/upgrade/internal/crds/diff"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/helm"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/pkg/report"
)

// Unchecked is the code of each finding about something that could not be looked at.
const Unchecked = "unchecked"

// ShortWait is how long a check waits for what it can do without.
const ShortWait = 10 * time.Second

// Checker holds one release against one cluster.
type Checker struct {
	Walker   kube.Walker
	Findings *fault.Findings
	Input    Input
	// Release, if it has a name, is the Helm release that the input replaces.
	Release helm.ID
	Ignore  []object.Path
	Accept  verdict.Accepted
	Pending Pending
	// Routes is set for `apply`, and has one for each CRD.
	Routes map[string]Route

	// installed has the metadata of every CRD of the cluster. It is nil if those may not be listed.
	installed []object.Object
	// replaced is the Helm release that the input replaces, as far as that is known.
	replaced replaced
	// deadWebhooks has the last answer for each webhook that has been waited for in vain.
	deadWebhooks map[string]error
	ratchets     func() bool
	errs         fault.Collector
}

// upgrade is one CRD on its way to the next release.
type upgrade struct {
	*Checker
	manifest Manifest
	// live is nil for a CRD that is new. next is what the installer will make of the manifest.
	live, next *crd.Definition
	// current is live as an object, and changes is what differs in next, once that is known.
	current object.Object
	changes []diff.Change
	// hasObjects is true too if that is not known.
	hasObjects bool
	unlisted   bool
	// route is nil where an installer applies the CRD.
	route *Route
}

// Run reports, as findings, what the release would break. It goes on past what it cannot look at. Its error says that
// a second run may see more.
func (c *Checker) Run(ctx context.Context) error {
	c.deadWebhooks = map[string]error{}
	c.ratchets = sync.OnceValue(func() bool {
		version, err := c.optional().Version(ctx)
		return err == nil && (version.Major() > 1 || version.Minor() >= 30)
	})
	c.listInstalled(ctx)
	var upgrades []*upgrade
	for _, manifest := range c.Input.CRDs {
		route, isRouted := c.Routes[manifest.Name]
		if route.Skip {
			continue
		}
		live, err := c.Walker.Client.CRD(ctx, manifest.Name)
		if err == nil {
			u := c.newUpgrade(manifest, live)
			if upgrades = append(upgrades, u); isRouted {
				u.route = &route
			}
		} else if !c.cannotCheck(nameOf(manifest.Name), "it could not be read", err, "") {
			return err
		}
	}
	if c.installed == nil && c.Routes != nil { // A hook may read its own CRDs alone.
		for _, u := range upgrades {
			if u.live != nil {
				c.installed = append(c.installed, u.current)
			}
		}
	}
	c.checkRelease(ctx, upgrades)
	for _, u := range upgrades {
		if err := u.check(ctx, upgrades); err != nil && !c.cannotCheck(u.name(), "the check of it did not end", err, "") {
			return fmt.Errorf("checking CRD %s: %w", u.manifest.Name, err)
		}
	}
	c.checkNames(ctx, upgrades)
	c.checkUsers(ctx, slices.DeleteFunc(slices.Clone(upgrades), func(u *upgrade) bool { return u.live == nil }))
	c.checkOtherSteps(ctx, upgrades)
	c.noteMigrations()
	c.errs.Add(context.Cause(ctx))
	return c.errs.Err()
}

func (c *Checker) newUpgrade(manifest Manifest, live *crd.Definition) *upgrade {
	u := &upgrade{Checker: c, manifest: manifest, live: live, next: manifest.Definition, hasObjects: live != nil}
	if live != nil {
		u.current, _ = object.Decode(live.Source) // It has been parsed.
	}
	return u
}

func (u *upgrade) check(ctx context.Context, all []*upgrade) error {
	if err := u.checkInstall(ctx, all); err != nil {
		return err
	}
	if err := u.checkManifests(ctx); err != nil || u.live == nil {
		return err
	}
	u.changes = diff.Pair{Old: u.live, New: u.next}.Changes()
	u.checkStoredVersions()
	hits, err := u.checkLive(ctx)
	if err != nil {
		return err
	}
	u.checkScope()
	u.checkSteps()
	u.warnOfChanges(hits)
	return nil
}

func nameOf(crdName string) string { return object.Name(kube.CRDs.Kind, "", crdName) }

func (u *upgrade) name() string { return nameOf(u.manifest.Name) }

func (c *Checker) add(severity report.Severity, code, name, path string, advice fault.Advice) {
	c.Findings.Add(report.Finding{Severity: severity, Code: code, Object: name, Path: path, Message: advice.String()})
}

// optional is the client for what a check can do without.
func (c *Checker) optional() *kube.Client {
	return c.Walker.Client.WithWaitTimeout(min(c.Walker.Client.WaitTimeout(), ShortWait))
}

// couldNotSee notes what was left out for want of a permission that the check does not need, or of an answer. It fails nothing.
func (c *Checker) couldNotSee(what string, err error) {
	c.add(report.Info, Unchecked, "", "", fault.Advice{What: what, Why: causeOf(err)})
}

// cannotCheck notes that there is no verdict on something that matters. It reports whether the rest can be checked.
func (c *Checker) cannotCheck(name, what string, err error, fix string) bool {
	if kube.Code(err) == 0 && !kube.IsConversion(err) && fault.ExitCode(err) != fault.ExitRefused {
		return false
	}
	if kube.IsForbidden(err) {
		fix = "grant that permission"
	}
	if fault.ExitCode(err) == fault.ExitRetry {
		c.errs.Add(fault.Retryf("%s could not be checked. Run again once that is mended", name))
	}
	c.add(report.Error, Unchecked, name, "", fault.Advice{What: what, Why: causeOf(err), Fix: fix})
	return true
}

func causeOf(err error) string {
	if err == nil {
		return ""
	}
	return "The cause: " + kube.Cause(err)
}

func (c *Checker) listInstalled(ctx context.Context) {
	installed := []object.Object{}
	err := kube.Each(ctx, c.optional(), kube.Query{Resource: kube.CRDs, MetadataOnly: true}, func(item kube.Item) error {
		installed = append(installed, item.Without(object.Keys("metadata", "managedFields")))
		return nil
	})
	if err != nil {
		c.couldNotSee("the other CRDs were not looked at, for names that collide or for those that Helm would delete", err)
		return
	}
	c.installed = installed
}
