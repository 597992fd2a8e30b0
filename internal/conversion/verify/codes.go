package verify

import (
	"github.com/upgrade/upgrade/internal/conversion/webhook"
)

// code names a kind of finding. Users' scripts match on codes, and docs/conversion.md explains each.
type code string

// What a conversion does to data.
const (
	labelLost       code = "label-lost"
	annotationLost  code = "annotation-lost"
	fieldLost       code = "field-lost"
	fieldPruned     code = "field-pruned"
	fieldAdded      code = "field-added"
	editOverridden  code = "edit-overridden"
	listReordered   code = "list-reordered"
	wrongType       code = "wrong-type"
	invalidResult   code = "invalid-result"
	zeroDropped     code = "zero-dropped"
	precisionLost   code = "precision-lost"
	freeFieldLost   code = "free-field-lost"
	metadataChanged code = "metadata-restored"
	labelAdded      code = "label-added"
	annotationAdded code = "annotation-added"
	nearLimit       code = "annotations-near-limit"
	admissionChange code = "admission-changed"
)

// How a webhook fails.
const (
	webhookCrash      code = "webhook-crash"
	conversionRefused code = "conversion-refused"
	partialCrash      code = "partial-crash"
	partialRefused    code = "partial-refused"
	metadataMissing   code = "metadata-missing"
	metadataInvalid   code = "metadata-invalid"
	tooLarge          code = "annotations-too-large"
	identityChanged   code = "identity-changed"
	responseInvalid   code = "response-invalid"
	responseUID       code = "response-uid"
	responseCount     code = "response-count"
	responseOrder     code = "response-order"
	responseVersion   code = "response-version"
	batchDiffers      code = "batch-differs"
	webhookDown       code = "webhook-down"
	webhookSlow       code = "webhook-slow"
	webhookFlaky      code = "webhook-flaky"
	certInvalid       code = "certificate-invalid"
	certExpiring      code = "certificate-expiring"
)

// What is wrong with the CRD or the cluster.
const (
	schemasDiffer  code = "schemas-differ"
	metadataPruned code = "metadata-pruned"
	listFails      code = "list-fails"
	applyMixed     code = "apply-mixed-versions"
	applyFails     code = "apply-fails"
	applyRemoved   code = "apply-removed-version"
	staleCache     code = "stale-cache"
)

// How far the check got.
const (
	checked        code = "checked"
	notChecked     code = "not-checked"
	notExercised   code = "fields-not-exercised"
	nothingChecked code = "nothing-checked"
	directLost     code = "direct-route-lost"
	samplePruned   code = "sample-pruned"
	sampleRejected code = "sample-rejected"
)

var failureCodes = map[webhook.Kind]code{
	webhook.Refused: conversionRefused, webhook.Crashed: webhookCrash, webhook.Malformed: responseInvalid,
	webhook.WrongUID: responseUID, webhook.WrongCount: responseCount, webhook.WrongOrder: responseOrder,
	webhook.WrongType: responseVersion, webhook.Renamed: identityChanged, webhook.NoMetadata: metadataInvalid,
	webhook.BadMetadata: metadataInvalid, webhook.TooLarge: tooLarge,
}
