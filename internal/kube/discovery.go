package kube

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
)

// discover returns the resources of one group version, and none if the server does not serve it.
// It asks for that one alone: client-go's discovery hides partial failures, so an outage looks like absence.
func (c *Client) discover(ctx context.Context, apiVersion string) ([]Resource, error) {
	var list metav1.APIResourceList
	if err := c.getJSON(ctx, versionPath(apiVersion), &list); err != nil {
		return nil, fmt.Errorf("discovering %s: %w", apiVersion, err)
	}
	var resources []Resource
	for _, found := range list.APIResources {
		if strings.Contains(found.Name, "/") {
			continue
		}
		resources = append(resources, Resource{
			APIVersion: apiVersion, Kind: found.Kind, Plural: found.Name, Namespaced: found.Namespaced,
			StorageHash: found.StorageVersionHash,
			aliases:     strings.Join(append([]string{found.SingularName, strings.ToLower(found.Kind)}, found.ShortNames...), " "),
			// The server sorts the verbs of its own resources. Those of a CRD have "create" after "patch", or while it goes, none.
			isNative:   strings.HasSuffix(object.Group(apiVersion), ".k8s.io") && slices.IsSorted(found.Verbs) && slices.Contains(found.Verbs, "create"),
			Persistent: slices.Contains(found.Verbs, "list") && slices.Contains(found.Verbs, "delete"),
			HasStatus:  slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == found.Name+"/status" }),
		})
	}
	return resources, nil
}

// Find returns the resource of a kind at one version, and whether it is served.
func (c *Client) Find(ctx context.Context, apiVersion, kind string) (Resource, bool, error) {
	resources, err := c.discover(ctx, apiVersion)
	if i := slices.IndexFunc(resources, func(r Resource) bool { return r.Kind == kind }); i >= 0 {
		return resources[i], true, nil
	}
	return Resource{}, false, err
}

// DiscoverGroup returns the resources of every served version of a group, the preferred version first.
func (c *Client) DiscoverGroup(ctx context.Context, group string) ([]Resource, error) {
	if group == "" {
		return c.discover(ctx, "v1")
	}
	var found metav1.APIGroup
	if err := c.getJSON(ctx, "/apis/"+group, &found); err != nil {
		return nil, fmt.Errorf("discovering %s: %w", group, err)
	}
	var all []Resource
	for _, version := range found.Versions {
		resources, err := c.discover(ctx, version.GroupVersion)
		if err != nil {
			return nil, err
		}
		all = append(all, resources...)
	}
	return all, nil
}

// Groups returns the name of every API group, the core group first.
func (c *Client) Groups(ctx context.Context) ([]string, error) {
	var list metav1.APIGroupList
	if err := c.getJSON(ctx, "/apis", &list); err != nil {
		return nil, fmt.Errorf("discovering API groups: %w", err)
	}
	groups := []string{""}
	for _, group := range list.Groups {
		groups = append(groups, group.Name)
	}
	return groups, nil
}

// Undiscovered is the error of the groups that did not answer.
type Undiscovered struct {
	Groups []string
	error
}

func (u *Undiscovered) Unwrap() error { return u.error }

// PersistentKinds returns every kind that can be listed and deleted, each at its preferred version. With an
// *Undiscovered, it still returns those of the other groups.
func (c *Client) PersistentKinds(ctx context.Context) (kinds []Resource, err error) {
	groups, err := c.Groups(ctx)
	if err != nil {
		return nil, err
	}
	served, failures := make([][]Resource, len(groups)), make([]error, len(groups))
	var all errgroup.Group
	all.SetLimit(min(c.Concurrency(), 8))
	for i, group := range groups {
		all.Go(Safely(func() error {
			served[i], failures[i] = c.DiscoverGroup(ctx, group)
			return nil
		}))
	}
	if err := cmp.Or(all.Wait(), context.Cause(ctx)); err != nil {
		return nil, err
	}
	missed := &Undiscovered{error: cmp.Or(failures...)}
	for i, group := range groups {
		if failures[i] != nil {
			missed.Groups = append(missed.Groups, group)
		}
		for _, r := range served[i] {
			if r.Persistent && !slices.ContainsFunc(kinds, func(known Resource) bool { return known.GroupKind() == r.GroupKind() }) {
				kinds = append(kinds, r)
			}
		}
	}
	if missed.Groups != nil {
		return kinds, missed
	}
	return kinds, nil
}

// FullName turns a name as kubectl takes it, such as hr or helmrelease.helm.toolkit.fluxcd.io, into the plural and the group.
// One that is not among those asked for comes back as it is.
func (c *Client) FullName(ctx context.Context, name string, among func(Resource) bool) (string, error) {
	word, group, _ := strings.Cut(name, ".")
	inGroup, err := c.DiscoverGroup(ctx, group)
	if err != nil || slices.ContainsFunc(inGroup, func(r Resource) bool { return r.Plural == word && among(r) }) {
		return name, nil //nolint:nilerr // The command meets that error too, and can say more.
	}
	kinds, _ := c.WithWaitTimeout(min(c.waitTimeout, 2*time.Second)).PersistentKinds(ctx) // A broken aggregated API has no CRD.
	switch found := Named(slices.DeleteFunc(kinds, func(r Resource) bool { return !among(r) }), name); len(found) {
	case 0:
		return name, nil
	case 1:
		return found[0], nil
	default:
		return "", fault.Usagef("%s could be %s. Give one of those", name, strings.Join(found, " or "))
	}
}

var leadingVersion = regexp.MustCompile(`^v\d+(?:(?:alpha|beta)\d+)?\.`)

// SplitName takes a name such as deployments.v1.apps apart, and leaves the version out.
func SplitName(name string) (word, group string) {
	word, group, _ = strings.Cut(name, ".")
	return word, leadingVersion.ReplaceAllString(group, "")
}

// Named returns the full names of the resources that kubectl might take a name for. The first word of a group will do.
// More would make the whole name of a CRD that is absent stand for another.
func Named(kinds []Resource, name string) (found []string) {
	word, group := SplitName(name)
	for _, r := range kinds {
		first, _, _ := strings.Cut(r.Group(), ".")
		inGroup := name == word || name == word+"."+r.Group() || group == r.Group() || group == first
		if inGroup && (r.Plural == word || slices.Contains(strings.Fields(r.aliases), word)) {
			found = append(found, r.GroupResource().String())
		}
	}
	return found
}
