package webhook

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
)

// MaxAnnotations is the most bytes that the keys and values of an object's annotations may have.
const MaxAnnotations = apivalidation.TotalAnnotationSizeLimitB

// Answer is one converted object, at each stage of its way through the API server.
type Answer struct {
	// Sent is as the webhook sent it.
	Sent object.Object
	// Restored has the metadata of the original again, but for labels and annotations.
	Restored object.Object
	// Object is Restored, pruned by the schema of its version.
	Object object.Object
}

// Convert converts objects to an apiVersion in one ConversionReview, and returns them as the API server
// would keep them. The error is an *Error, or else an ErrUnreachable that may pass. It does not retry.
func (c *Client) Convert(ctx context.Context, objs []object.Object, apiVersion string) ([]object.Object, error) {
	answers, err := c.Review(ctx, objs, apiVersion)
	if err != nil {
		return nil, err
	}
	converted := make([]object.Object, len(answers))
	for i, answer := range answers {
		converted[i] = answer.Object
	}
	return converted, nil
}

// ConvertEach is Convert for objects that were made up. Those on which the webhook fails have no result.
func (c *Client) ConvertEach(ctx context.Context, objs []object.Object, apiVersion string) ([]object.Object, error) {
	// One review for each, as the API server sends them. Variants of one object would share a name in a longer one.
	converted := make([]object.Object, len(objs))
	for i := range objs {
		one, err := c.Convert(ctx, objs[i:i+1], apiVersion)
		if err == nil {
			converted[i] = one[0]
		} else if KindOf(err) == 0 {
			return nil, err
		}
	}
	return converted, nil
}

// Review is Convert with every stage of each answer.
func (c *Client) Review(ctx context.Context, objs []object.Object, apiVersion string) ([]Answer, error) {
	answers := make([]Answer, len(objs))
	var asked []object.Object
	var places []int
	for i, obj := range objs {
		// The API server never asks for the version that an object has, and webhooks refuse to be asked.
		if answers[i] = (Answer{obj, obj, obj}); obj.APIVersion() != apiVersion {
			asked, places = append(asked, obj), append(places, i)
		}
	}
	if len(asked) == 0 {
		return answers, nil
	}
	sent, err := c.exchange(ctx, asked, apiVersion)
	if err != nil {
		return nil, err
	}
	schema := c.def.Schema(object.Version(apiVersion))
	for i, place := range places {
		if err := checkIdentity(asked, sent, i, apiVersion); err != nil {
			return nil, err
		}
		restored, err := restore(asked[i], sent[i])
		if err != nil {
			return nil, err
		}
		answers[place] = Answer{sent[i], restored, schema.Prune(restored)}
	}
	return answers, nil
}

// reviewVersion is the first of the CRD's conversionReviewVersions that exists. Both have the same fields.
func (c *Client) reviewVersion() string {
	if conversion := c.def.Spec.Conversion; conversion != nil && conversion.Webhook != nil {
		for _, version := range conversion.Webhook.ConversionReviewVersions {
			if version == "v1" || version == "v1beta1" {
				return version
			}
		}
	}
	return "v1"
}

func (c *Client) exchange(ctx context.Context, objs []object.Object, apiVersion string) ([]object.Object, error) {
	request := apiextensionsv1.ConversionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: apiextensionsv1.GroupName + "/" + c.reviewVersion(), Kind: "ConversionReview"},
		Request:  &apiextensionsv1.ConversionRequest{UID: uuid.NewUUID(), DesiredAPIVersion: apiVersion},
		Response: &apiextensionsv1.ConversionResponse{}, // The API server sends one, and some webhooks fill it in.
	}
	for _, obj := range objs {
		request.Request.Objects = append(request.Request.Objects, runtime.RawExtension{Raw: object.JSON(obj)})
	}
	body, err := c.post(ctx, object.JSON(request))
	if err != nil {
		return nil, err
	}
	var review apiextensionsv1.ConversionReview
	strict := c.reviewVersion() == "v1" // The API server checks neither type nor uid of a v1beta1 review.
	switch err := kjson.Unmarshal(body, &review); {
	case err != nil || review.Response == nil:
		return nil, &Error{Kind: Malformed, Cause: "the answer is not a ConversionReview with a response"}
	case strict && review.TypeMeta != request.TypeMeta:
		return nil, &Error{Kind: Malformed, Cause: "the answer must have apiVersion " + request.APIVersion + " and kind ConversionReview"}
	case strict && review.Response.UID != request.Request.UID:
		return nil, &Error{Kind: WrongUID, Cause: "response.uid is not that of the request"}
	case review.Response.Result.Status != metav1.StatusSuccess:
		return nil, refusal(cmp.Or(review.Response.Result.Message, "response.result.status is not Success"))
	case len(review.Response.ConvertedObjects) != len(objs):
		return nil, &Error{Kind: WrongCount, Cause: fmt.Sprintf("it returned %s for %d",
			fault.Count(len(review.Response.ConvertedObjects), "object"), len(objs))}
	}
	sent := make([]object.Object, len(objs))
	for i, raw := range review.Response.ConvertedObjects {
		if sent[i], err = object.Decode(raw.Raw); err != nil {
			return nil, &Error{Kind: Malformed, Cause: "an item of convertedObjects is not an object"}
		}
	}
	return sent, nil
}

func (c *Client) post(ctx context.Context, review []byte) ([]byte, error) {
	timed, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(timed, http.MethodPost, c.address.String()+"?timeout=30s", bytes.NewReader(review))
	if err != nil {
		return nil, c.unreachable(ctx, err)
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, */*"}, "User-Agent": {"upgrade"}}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, c.unanswered(ctx, timed, err)
	}
	defer func() { _ = response.Body.Close() }()
	// An answer that is cut here does not parse, and so counts as malformed.
	body, err := io.ReadAll(io.LimitReader(response.Body, 8*int64(len(review))+32<<20))
	if err != nil {
		return nil, c.unanswered(ctx, timed, err)
	}
	code := response.StatusCode
	said := func() string {
		return strings.TrimSuffix(fmt.Sprintf("HTTP %d: %s", code, fault.Cut(string(bytes.TrimSpace(body)), maxCause)), ": ")
	}
	switch {
	case code == http.StatusInternalServerError:
		return nil, &Error{Kind: Crashed, Cause: said()}
	case code == http.StatusBadRequest || code == http.StatusUnprocessableEntity:
		return nil, refusal(said())
	case code >= http.StatusMultipleChoices:
		return nil, c.unreachable(ctx, errors.New(said()))
	}
	return body, nil
}

// unanswered tells a webhook that crashed on this request, and still accepts connections, from one that is down.
func (c *Client) unanswered(ctx, timed context.Context, err error) error {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if timed.Err() != nil {
		return c.unreachable(ctx, fmt.Errorf("no answer within %s", c.Timeout))
	}
	// A "remote error" is a TLS alert: the webhook wants the API server's client certificate.
	if op, ok := errors.AsType[*net.OpError](err); c.dialer == nil || ok && (op.Op == "dial" || op.Op == "remote error") {
		return c.unreachable(ctx, err)
	}
	if _, err := c.handshake(ctx); err != nil {
		return err
	}
	return &Error{Kind: Crashed, Cause: "it cut the connection, as a server does on a panic"}
}

func checkIdentity(asked, sent []object.Object, i int, apiVersion string) error {
	in, out := asked[i], sent[i]
	if out.APIVersion() != apiVersion {
		return &Error{Kind: WrongType, Path: object.Keys("apiVersion"), Cause: fmt.Sprintf("it returned apiVersion %.100q for %s", out.APIVersion(), apiVersion)}
	}
	if out.Kind() != in.Kind() {
		return &Error{Kind: WrongType, Path: object.Keys("kind"), Cause: fmt.Sprintf("it returned kind %.100q for %s", out.Kind(), in.Kind())}
	}
	for _, key := range []string{"name", "namespace", "uid"} {
		if in.Text("metadata", key) == out.Text("metadata", key) {
			continue
		}
		if out.Name() != "" && slices.ContainsFunc(asked, func(other object.Object) bool { return other.Key() == out.Key() && other.UID() == out.UID() }) {
			return &Error{Kind: WrongOrder, Cause: "it returned the objects in another order"}
		}
		return &Error{Kind: Renamed, Path: object.Keys("metadata", key), Cause: "it changed or dropped metadata." + key}
	}
	return nil
}

// restore puts back the original's metadata, of which a webhook may change only labels and annotations.
func restore(original, sent object.Object) (object.Object, error) {
	if sent.Map("metadata") == nil {
		return nil, &Error{Kind: NoMetadata, Path: object.Keys("metadata"), Cause: "it returned an object with no metadata"}
	}
	restored := sent.With(object.Keys("metadata"), map[string]any{})
	if metadata := original.Map("metadata"); metadata != nil {
		restored["metadata"] = map[string]any(metadata)
	}
	for _, key := range []string{"labels", "annotations"} {
		path := object.Keys("metadata", key)
		value, _ := sent.Get(path)
		if value == nil {
			restored = restored.Without(path)
			continue
		}
		if before, _ := original.Get(path); !object.Equal(before, value) {
			if err := checkEntries(sent, key); err != nil {
				return nil, err
			}
		}
		restored = restored.With(path, value)
	}
	return restored, nil
}

// checkEntries validates the labels or the annotations of an object, as key says.
func checkEntries(obj object.Object, key string) error {
	path := object.Keys("metadata", key)
	entries, _, err := unstructured.NestedStringMap(obj, "metadata", key)
	if err != nil {
		return &Error{Kind: BadMetadata, Path: path, Cause: "it returned " + key + " that are not all strings"}
	}
	errs := metavalidation.ValidateLabels(entries, nil)
	if key == "annotations" {
		if apivalidation.ValidateAnnotationsSize(entries) != nil {
			return &Error{Kind: TooLarge, Path: path, Cause: "it returned annotations of more than 256 KiB"}
		}
		errs = apivalidation.ValidateAnnotations(entries, nil)
	}
	if len(errs) > 0 {
		return &Error{Kind: BadMetadata, Path: path, Cause: "it returned " + key + " that are not valid: " + fault.Cut(errs[0].Detail, maxCause)}
	}
	return nil
}
