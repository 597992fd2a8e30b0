package restore

import (
	"context"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/helm"
	"github.com/upgrade/upgrade/internal/kube"
)

// withLiveTies deals with the kinds that are tied to another object otherwise than by an ownerReference.
// Put back as they were, they would be stored, and then deleted, lost or misread by whoever looks after them.
func (t *target) withLiveTies(ctx context.Context, content, live object.Object) (object.Object, error) {
	switch {
	case content.APIVersion() != "v1":
		return content, nil
	case content.Kind() == "PersistentVolume":
		return t.withLiveClaim(ctx, content, live)
	case content.Kind() == "PersistentVolumeClaim" && live == nil:
		// A claim that says it is bound, to a volume that does not know its uid, is Lost for good.
		return content.Without(object.Keys("metadata", "annotations", "pv.kubernetes.io/bind-completed")), t.checkVolume(ctx, content)
	case content.Text("type") == "kubernetes.io/service-account-token":
		return content, t.checkServiceAccount(ctx, content)
	case content.Labels()["owner"] == "helm" && helm.Revision(content) > 0:
		return content, t.checkHelmRecord(content, live)
	}
	return content, nil
}

func (t *target) read(ctx context.Context, kind, namespace, name string) (kube.Item, error) {
	objects, err := t.open(ctx, "v1", kind, false)
	if err != nil {
		return kube.Item{}, err
	}
	return objects.Get(ctx, namespace, name)
}

// withLiveClaim keeps a volume from naming a claim that is gone, which has it released, and perhaps deleted.
func (t *target) withLiveClaim(ctx context.Context, volume, live object.Object) (object.Object, error) {
	path, saved, now := object.Keys("spec", "claimRef"), volume.Map("spec", "claimRef"), live.Map("spec", "claimRef")
	if now.Text("uid") != "" { // A binding is the cluster's doing, and without it any claim could take the volume.
		return volume.With(path, now), nil
	}
	if saved.Text("uid") == "" {
		return volume, nil
	}
	claim, err := t.read(ctx, "PersistentVolumeClaim", saved.Text("namespace"), saved.Text("name"))
	if claim.UID() != saved.Text("uid") {
		volume = volume.Without(path.Key("uid")).Without(path.Key("resourceVersion"))
	}
	return volume, err
}

func (t *target) checkVolume(ctx context.Context, claim object.Object) error {
	name := claim.Text("spec", "volumeName")
	if name == "" {
		return nil
	}
	volume, err := t.read(ctx, "PersistentVolume", "", name)
	switch {
	case err != nil:
		return err
	case !volume.Exists():
		return fault.Refusedf("its volume, %s, is gone", name)
	case volume.Text("spec", "claimRef", "uid") != "":
		return fault.Refusedf("its volume is still bound to an earlier claim, so this one would never be. If the volume is Released, free it and run again: "+
			`kubectl patch pv %s -p '{"spec":{"claimRef":{"uid":null}}}'`, name)
	}
	return nil
}

func (t *target) checkServiceAccount(ctx context.Context, token object.Object) error {
	const prefix = "kubernetes.io/service-account."
	annotations := token.Map("metadata", "annotations")
	account, err := t.read(ctx, "ServiceAccount", token.Namespace(), annotations.Text(prefix+"name"))
	if uid := annotations.Text(prefix + "uid"); err == nil && (!account.Exists() || uid != "" && uid != account.UID()) {
		return fault.Refusedf("its token was issued to a ServiceAccount that has been deleted since, so it is void, and would be deleted too. Create a new token")
	}
	return err
}

func (t *target) checkHelmRecord(record, live object.Object) error {
	// A backup of the first release does not say which object it was, nor why it was saved.
	isKnown := t.UID != "" && !t.WasDeleted
	switch {
	case live == nil && isKnown:
		return fault.Refusedf("Helm has deleted this record since, and the release would come back without its objects. Take it out of the file")
	case live != nil && (helm.Status(live) != helm.Status(record) || live.UID() != t.UID && t.UID != "" && !object.Equal(live["data"], record["data"])):
		return fault.Refusedf("Helm has worked on this release since, so the saved record no longer fits its history. Take it out of the file")
	}
	return nil
}
