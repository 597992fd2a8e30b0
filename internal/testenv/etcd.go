package testenv

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"strconv"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/upgrade/upgrade/internal/api/object"
)

// Stored is an object as etcd holds it. A read through the API server always converts, so only this shows
// the version that an object is stored in.
type Stored struct {
	// Key is "namespace/name", or "name".
	Key string
	// APIVersion is "" for an encrypted value.
	APIVersion string
	// Object is nil unless the value is JSON, as that of a custom resource is.
	Object      object.Object
	Raw         []byte
	ModRevision int64
}

// Revisions maps etcd keys to the revision of their last write. Two that are equal prove that nothing was written between them.
type Revisions map[string]int64

// prefix returns where etcd keeps a resource. Most built-in kinds, such as those of apps, are kept under no group.
func prefix(group, resource string) string { return path.Join("/registry", group, resource) + "/" }

// Stored reads a resource from etcd, in key order. For most built-in kinds group is "", even for Deployments.
// resource may be "resource/namespace".
func (c *Cluster) Stored(ctx context.Context, group, resource string) ([]Stored, error) {
	answer, err := c.etcd.Get(ctx, prefix(group, resource), clientv3.WithPrefix())
	if err != nil {
		return nil, err
	}
	name, _, _ := strings.Cut(resource, "/")
	var all []Stored
	for _, pair := range answer.Kvs {
		stored := Stored{Key: strings.TrimPrefix(string(pair.Key), prefix(group, name)), Raw: pair.Value, ModRevision: pair.ModRevision}
		if envelope, ok := bytes.CutPrefix(pair.Value, []byte("k8s\x00")); ok {
			var unknown runtime.Unknown
			err = unknown.Unmarshal(envelope)
			stored.APIVersion = unknown.APIVersion
		} else if bytes.HasPrefix(pair.Value, []byte("{")) {
			stored.Object, err = object.Decode(pair.Value)
			stored.APIVersion = stored.Object.APIVersion()
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", pair.Key, err)
		}
		all = append(all, stored)
	}
	return all, nil
}

// Revisions takes a snapshot of a resource, named as for Stored. With resource "" it covers the group.
func (c *Cluster) Revisions(ctx context.Context, group, resource string) (Revisions, error) {
	answer, err := c.etcd.Get(ctx, prefix(group, resource), clientv3.WithPrefix(), clientv3.WithKeysOnly())
	if err != nil {
		return nil, err
	}
	revisions := Revisions{}
	for _, pair := range answer.Kvs {
		revisions[string(pair.Key)] = pair.ModRevision
	}
	return revisions, nil
}

// Compact drops etcd's history, for every test on this cluster. A continue token from before then expires,
// unless the watch cache can still serve it: start the server with --watch-cache=false to be sure.
func (c *Cluster) Compact(ctx context.Context) error {
	// The API server announces its own compactions under this key, and from 1.34 its cache follows them.
	const key = "compact_rev_key"
	put, err := c.etcd.Put(ctx, "/testenv/compact", "")
	if err != nil {
		return err
	}
	revision := put.Header.Revision
	if _, err := c.etcd.Put(ctx, key, strconv.FormatInt(revision, 10)); err != nil {
		return err
	}
	_, err = c.etcd.Compact(ctx, revision, clientv3.WithCompactPhysical())
	return err
}

// Etcd returns the client, for what the API server would not do.
func (c *Cluster) Etcd() *clientv3.Client { return c.etcd }
