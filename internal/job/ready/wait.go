// Package ready waits until workloads have rolled out and conversion webhooks answer. It writes nothing.
package ready

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// Wait returns once every target is ready. Each gets the client's waitTimeout.
//
// A workload is ready when its rollout is complete and none of its old pods still runs. A CRD is ready when
// it is Established and its conversion webhook answers. CRDs come last, so that the new pods give that answer.
func Wait(ctx context.Context, client *kube.Client, namespace string, targets []Target) error {
	for _, crds := range []bool{false, true} {
		for _, target := range targets {
			if target.isCRD() != crds {
				continue
			}
			if err := target.wait(ctx, client, namespace); err != nil {
				return fmt.Errorf("--wait-for %s: %w", target, err)
			}
			client.Log.Debug("ready", "target", target.String())
		}
	}
	return nil
}

func (t Target) wait(ctx context.Context, client *kube.Client, namespace string) error {
	var item kube.Item
	err := client.Await(ctx, func() (err error) {
		item, err = t.look(ctx, client.Once(), namespace)
		return err
	})
	if err != nil || !t.isCRD() {
		return err
	}
	definition, err := crd.Parse(item.Raw)
	if err != nil {
		return err
	}
	return Conversion(ctx, client, definition, namespace)
}

// look returns the object if it is ready, and else a passing error that says why it is not.
func (t Target) look(ctx context.Context, client *kube.Client, namespace string) (kube.Item, error) {
	r, err := t.resolve(ctx, client)
	if err != nil {
		return kube.Item{}, err
	}
	if !r.Namespaced {
		namespace = ""
	} else if namespace == "" {
		return kube.Item{}, fault.Usagef("a %s has a namespace. Give it with --namespace", r.Kind)
	}
	item, err := client.Get(ctx, r, namespace, t.name)
	if err != nil {
		return item, err
	}
	if !item.Exists() {
		return item, kube.NotYetOr(fmt.Errorf("%s does not exist", object.Name(r.Kind, namespace, t.name)), "Check its name and --namespace")
	}
	ready, why, err := kube.Ready(item.Object)
	if ready && hasPods(r) {
		why, err = checkPods(ctx, client, item)
	}
	switch {
	case err != nil:
		return item, fmt.Errorf("%s: %w", item.Object, err)
	case why != "":
		return item, kube.NotYet(fmt.Errorf("%s is not ready: %s", item.Object, why))
	}
	return item, nil
}

func hasPods(r kube.Resource) bool {
	return r.Group() == "apps" && slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"}, r.Kind)
}

// abandoned is how long after its grace period a pod stops counting. By then its node is lost or a finalizer
// holds it, and waiting would block every upgrade until someone cleans up.
const abandoned = 5 * time.Minute

// checkPods says what is still wrong with the pods of a workload, such as one that should be gone.
//
// A workload's status stops counting a pod when its deletion begins. The pod goes on reconciling until it
// exits, and goes on answering over the connections that the API server has open to it.
func checkPods(ctx context.Context, client *kube.Client, item kube.Item) (why string, err error) {
	workload, err := kube.Into[struct {
		Spec struct {
			Selector *metav1.LabelSelector
			Replicas int
		}
		Status struct{ ReadyReplicas int }
	}](item)
	if err != nil {
		return "", err
	}
	// kstatus calls a StatefulSet that updates OnDelete Current, whatever its pods do.
	if ready, wanted := workload.Status.ReadyReplicas, workload.Spec.Replicas; item.Kind() == "StatefulSet" && ready < wanted {
		return fmt.Sprintf("%d of its %d pods are ready", ready, wanted), nil
	}
	selector, err := metav1.LabelSelectorAsSelector(workload.Spec.Selector)
	if err != nil {
		return "", fault.Refusedf("its selector cannot be used: %w", err)
	}
	found := errors.New("found")
	template := ""
	err = kube.Each(ctx, client, kube.Query{Resource: pods, Namespace: item.Namespace(), Labels: selector.String()}, func(pod kube.Item) error {
		phase, hash := pod.Text("status", "phase"), pod.Labels()["pod-template-hash"]
		switch {
		case phase == "Succeeded" || phase == "Failed" || !controls(item.Object, pod.Object):
			return nil
		case pod.Terminating():
			if due, err := time.Parse(time.RFC3339, pod.Text("metadata", "deletionTimestamp")); err == nil && time.Since(due) > abandoned && client.Age(ctx, due) > abandoned {
				return nil
			}
			why = fmt.Sprintf("its old pod %s is still terminating", pod.Name())
			return found
		case item.Kind() == "Deployment" && template != "" && hash != template:
			why = "pods of more than one revision are running"
			return found
		}
		template = hash
		return nil
	})
	if errors.Is(err, found) {
		return why, nil
	}
	return "", err
}

// controls reports whether the pod is the workload's. Labels do not tell: a chart's hook often carries the same.
func controls(workload, pod object.Object) bool {
	return slices.ContainsFunc(pod.Owners(), func(owner object.Object) bool {
		name := owner.Text("name")
		if workload.Kind() != "Deployment" {
			return owner.Kind() == workload.Kind() && name == workload.Name()
		}
		// A Deployment names each ReplicaSet after itself, cut short if need be, and the template's hash.
		const longestPrefix = 240
		prefix := name[:max(strings.LastIndex(name, "-"), 0)]
		return owner.Kind() == "ReplicaSet" &&
			(prefix == workload.Name() || len(prefix) >= longestPrefix && strings.HasPrefix(workload.Name(), prefix))
	})
}
