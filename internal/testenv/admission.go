package testenv

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/upgrade/upgrade/internal/api/object"
)

// Rule says which creates, updates and deletes an admission webhook sees.
type Rule struct {
	// Resource may be "widgets/status". A plain "widgets" does not cover that.
	Group, Resource string
	// Namespace limits the rule, as a shared cluster needs for a built-in kind.
	Namespace string
}

// Admission is one write that an admission webhook is asked about.
type Admission struct {
	// Operation is CREATE, UPDATE or DELETE.
	Operation string
	// Object is nil for a delete, and Old for a create.
	Object, Old object.Object
	DryRun      bool
	User        string
}

// Admitter is an admission webhook that is in effect.
type Admitter struct {
	*Webhook
	cluster       *Cluster
	configuration object.Object
}

// Validate installs a validating webhook that denies a write when admit, which is called concurrently, returns an error.
func (c *Cluster) Validate(ctx context.Context, rule Rule, admit func(Admission) error) (*Admitter, error) {
	return c.admit(ctx, "ValidatingWebhookConfiguration", rule, admit)
}

// Mutate is Validate, but what admit changes in Object, in place, is stored.
func (c *Cluster) Mutate(ctx context.Context, rule Rule, admit func(Admission) error) (*Admitter, error) {
	return c.admit(ctx, "MutatingWebhookConfiguration", rule, admit)
}

func (c *Cluster) admit(ctx context.Context, kind string, rule Rule, admit func(Admission) error) (*Admitter, error) {
	webhook, err := StartWebhook(admissionHandler{admit, strings.HasPrefix(kind, "Mutating")})
	if err != nil {
		return nil, err
	}
	name := Unique("admit") + ".testenv.test"
	hook := func(name, url string, rule Rule) registrationv1.ValidatingWebhook {
		return registrationv1.ValidatingWebhook{
			Name: name, AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNone),
			TimeoutSeconds: new(int32(30)),
			ClientConfig:   registrationv1.WebhookClientConfig{URL: &url, CABundle: webhook.CABundle},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update, registrationv1.Delete},
				Rule:       registrationv1.Rule{APIGroups: []string{rule.Group}, APIVersions: []string{"*"}, Resources: []string{rule.Resource}},
			}},
		}
	}
	wanted := hook(name, webhook.URL(), rule)
	if rule.Namespace != "" {
		wanted.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"kubernetes.io/metadata.name": rule.Namespace}}
	}
	// A second webhook in the configuration denies one PodTemplate, which shows whether it is in effect.
	probe := hook("probe."+name, "https://"+webhook.Address()+probePath, Rule{Resource: "podtemplates"})
	probe.ObjectSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"probe": name}}

	a := &Admitter{Webhook: webhook, cluster: c, configuration: Ref("admissionregistration.k8s.io/v1", kind, "", name)}
	a.configuration["webhooks"] = []registrationv1.ValidatingWebhook{wanted, probe}
	if _, err = c.Create(ctx, a.configuration); err == nil {
		err = a.await(ctx, true)
	}
	if err != nil {
		webhook.Stop()
		return nil, err
	}
	return a, nil
}

// Remove takes the webhook out of effect, and stops it.
func (a *Admitter) Remove(ctx context.Context) error {
	defer a.Stop()
	if err := a.cluster.Delete(ctx, a.configuration); err != nil {
		return err
	}
	return a.await(ctx, false)
}

const probePath = "/probe"

func (a *Admitter) await(ctx context.Context, inEffect bool) error {
	name := a.configuration.Name()
	body := []byte(`{"metadata": {"name": "probe", "labels": {"probe": "` + name + `"}},
		"template": {"spec": {"containers": [{"name": "probe", "image": "probe"}]}}}`)
	return a.cluster.pollEach(ctx, "the API server to notice "+a.configuration.String(), func(ctx context.Context) error {
		_, err := a.cluster.Do(ctx, http.MethodPost, "/api/v1/namespaces/default/podtemplates?dryRun=All", jsonType, body)
		switch {
		case !inEffect:
			return err
		case err == nil:
			return errors.New("the webhook is not called")
		case strings.Contains(err.Error(), "denied the request"):
			return nil
		}
		return err
	})
}

type admissionHandler struct {
	admit    func(Admission) error
	mutating bool
}

func (h admissionHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil || review.Request == nil {
		http.Error(w, "not an AdmissionReview", http.StatusBadRequest)
		return
	}
	request := review.Request
	admission := Admission{Operation: string(request.Operation), DryRun: request.DryRun != nil && *request.DryRun, User: request.UserInfo.Username}
	admission.Object, _ = object.Decode(request.Object.Raw) // nil where there is none
	admission.Old, _ = object.Decode(request.OldObject.Raw)

	err := errors.New("this is a probe")
	if r.URL.Path != probePath {
		err = h.admit(admission)
	}
	response := &admissionv1.AdmissionResponse{UID: request.UID, Allowed: err == nil}
	if err != nil {
		response.Result = &metav1.Status{Message: err.Error()}
	} else if h.mutating && admission.Object != nil {
		response.PatchType = new(admissionv1.PatchTypeJSONPatch)
		response.Patch = object.JSON([]map[string]any{{"op": "replace", "path": "", "value": admission.Object}})
	}
	review.Request, review.Response = nil, response
	w.Header().Set("Content-Type", jsonType)
	_, _ = w.Write(object.JSON(review))
}
