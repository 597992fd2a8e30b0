package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/store"
)

// Resolve returns a kind at the first of the versions that the cluster serves.
func Resolve(ctx context.Context, client *kube.Client, apiVersions []string, kind string) (r kube.Resource, err error) {
	if len(apiVersions) == 0 {
		return r, &store.Unserved{}
	}
	err = client.Await(ctx, func() error {
		for _, apiVersion := range apiVersions {
			var found bool
			if r, found, err = client.Find(ctx, apiVersion, kind); err != nil || found {
				return err
			}
		}
		return explainAbsence(ctx, client, apiVersions, kind)
	})
	return r, err
}

// ResolveAny is Resolve, but takes another version where the cluster serves none of these.
func ResolveAny(ctx context.Context, client *kube.Client, apiVersions []string, kind string) (kube.Resource, error) {
	r, err := Resolve(ctx, client, apiVersions, kind)
	if unserved, ok := errors.AsType[*store.Unserved](err); ok {
		return Resolve(ctx, client, unserved.Served, kind)
	}
	return r, err
}

// explainAbsence returns ErrAbsent or *store.Unserved, or asks for a wait if discovery is only behind the CRD.
func explainAbsence(ctx context.Context, client *kube.Client, apiVersions []string, kind string) error {
	var served, seen []string
	for _, apiVersion := range apiVersions {
		guess := kube.Guess(apiVersion, kind)
		if slices.Contains(seen, guess.Group()) {
			continue
		}
		seen = append(seen, guess.Group())
		resources, err := client.DiscoverGroup(ctx, guess.Group())
		if err != nil {
			return err
		}
		for _, r := range resources {
			if r.Kind == kind {
				served, guess = append(served, r.APIVersion), r
			}
		}
		if guess.IsBuiltIn() {
			continue
		}
		// Discovery has answered. An install that may not read CRDs has to take its word.
		def, err := client.CRD(ctx, guess.GroupResource().String())
		if err != nil && !kube.IsForbidden(err) {
			return err
		}
		switch {
		case def == nil || def.Spec.Names.Kind != kind || def.DeletionTimestamp != nil:
		case slices.ContainsFunc(def.Served(), func(version string) bool { return slices.Contains(apiVersions, def.APIVersion(version)) }):
			return kube.NotYetOr(fmt.Errorf("CRD %s is not served yet", def.Name), "Check its conditions")
		case len(def.Served()) == 0:
			return fault.Refusedf("CRD %s serves no version, so its objects cannot be read. Serve one", def.Name)
		}
	}
	if len(served) == 0 {
		return store.ErrAbsent
	}
	return &store.Unserved{Served: served}
}

// NamespacedKinds returns every kind that a namespace of a cluster can hold, each at its preferred version.
func NamespacedKinds(ctx context.Context, client *kube.Client) ([]kube.Resource, error) {
	kinds, err := client.PersistentKinds(ctx)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(kinds, func(r kube.Resource) bool { return !r.Namespaced }), nil
}
