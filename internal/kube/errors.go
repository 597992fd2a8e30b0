package kube

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/redact"
)

// Error is an answer of the API server other than success.
type Error struct {
	// status.Message may quote a Secret, so only text is ever printed.
	status metav1.Status
	text   string

	passing    bool
	tries      int // how often a passing error is tried before it counts as permanent; 0 for no bound
	retryAfter time.Duration
	repeated   bool
}

func (e *Error) Error() string { return e.text }

// Exit sorts the error for fault.ExitCode.
func (e *Error) Exit() int {
	if e.passing || IsConflict(e) {
		return fault.ExitRetry
	}
	return fault.ExitRefused
}

// The API server reports these permanent faults as 500, with no reason to tell them by.
var (
	tooLarge  = []string{"etcdserver: request is too large", "trying to send message larger than max"}
	permanent = append([]string{
		"request to convert CR from an invalid group/version", "request to convert CR to an invalid group/version",
		"returned invalid metadata", "returned invalid object", "failed to create typed", "failed to prune fields",
	}, tooLarge...)
	// The API server could not get an answer from a conversion webhook, as opposed to a clean refusal.
	unreachable = []string{`failed: Post "`, "failed: the server ", "failed: an error on the server", "failed: Timeout",
		"no endpoints available", "failed: service ", "context deadline exceeded", "context canceled"}

	deniedBy   = regexp.MustCompile(`(admission webhook "[^"]*"|ValidatingAdmissionPolicy '[^']*'|\bpolicy '[^']*' with binding '[^']*').*? denied (the )?request`)
	calledHook = regexp.MustCompile(`failed calling webhook "[^"]*"`)
	// failedCheck matches a line of /readyz, which lists some thirty that pass too.
	failedCheck = regexp.MustCompile(`\[-\]([^\s\\"]+)`)
	secretsPath = regexp.MustCompile(`^/api/v1/(namespaces/[^/]+/)?secrets(/|$)`)
)

// longest bounds what is quoted of a message.
const longest = 700

// refusalTries tells a webhook that refuses an object from one that fails now and then.
const refusalTries = 12

func newError(ctx context.Context, req Request, response *http.Response, body []byte, server *serverState) error {
	e, starting := &Error{}, server.starting()
	if json.Unmarshal(body, &e.status) != nil || e.status.Kind != "Status" {
		e.status = metav1.Status{Message: strings.TrimSpace(string(body))}
	}
	code := response.StatusCode
	e.status.Code = int32(code)
	if seconds, err := strconv.Atoi(response.Header.Get("Retry-After")); err == nil && seconds > 0 {
		e.retryAfter = time.Duration(min(seconds, 60)) * time.Second
	}
	sensitive := req.Method != http.MethodGet && (redact.Withheld(ctx) || secretsPath.MatchString(req.Path))
	e.text = redact.Scrub(ctx, e.describe(req, sensitive))

	switch {
	case code == http.StatusTooManyRequests || code == http.StatusRequestTimeout:
		e.passing = true
	case IsDenied(e): // A webhook may give its denial any code.
		more, _ := ctx.Value(retryDeniedKey{}).(int)
		e.passing, e.tries = more > 0, more+1
	case code >= http.StatusInternalServerError:
		e.passing = !e.says(permanent...) && code != http.StatusNotImplemented
		if e.says("conversion webhook for") && !e.says(unreachable...) {
			e.tries = refusalTries
		}
	case code == http.StatusUnauthorized && server.accepted.Load():
		// client-go renews a credential on a 401, and the server also answers so when its authenticator fails.
		e.passing = true
	case code == http.StatusUnauthorized || lacksPermission(e):
		if e.passing = starting; !starting {
			return fault.Fatal(e)
		}
	case code == http.StatusNotFound && e.status.Details == nil, code == http.StatusForbidden && e.says("not yet ready to handle request"):
		e.passing = starting || code == http.StatusForbidden
	}
	return e
}

func (e *Error) says(phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(e.status.Message, phrase) })
}

// describe words the error: the server's own cause where it gave one, and what to do where that is known.
func (e *Error) describe(req Request, sensitive bool) string {
	code, message := int(e.status.Code), e.status.Message
	answered := fmt.Sprintf("%s %s answered %d %s", req.Method, req.Path, code, http.StatusText(code))
	switch {
	case lacksPermission(e):
		return fault.Cut(message, longest) + ". Grant that permission; `upgrade manifests` prints the rules that a set needs"
	case code == http.StatusUnauthorized:
		return "the API server does not accept these credentials (401 Unauthorized). Log in again, or check the kubeconfig"
	case req.Path == readyPath && failedCheck.MatchString(message):
		var names []string
		for _, match := range failedCheck.FindAllStringSubmatch(message, -1) {
			names = append(names, match[1])
		}
		return "the API server is not ready. These checks of /readyz fail: " + fault.Cut(strings.Join(names, ", "), longest)
	case isTooLarge(e):
		return "the object is too large to store. Make it smaller"
	case sensitive:
		return answered + e.safeDetails() + " (the server's message is withheld, as it may quote a Secret)"
	case e.says("strict decoding error: "): // The rest of this message is the whole object.
		const mark = "strict decoding error: "
		return "the server would drop what its schema lacks: " + fault.Cut(message[strings.LastIndex(message, mark)+len(mark):], longest)
	case e.says("from an invalid group/version"):
		return fault.Cut(message, longest) + ". Objects are still stored in a version that the CRD no longer lists. " +
			"Put that version back in spec.versions, run `upgrade storage --force`, and only then remove it"
	case e.status.Kind != "Status" || message == "" || e.says("for an unknown reason", "due to an error in our request"):
		return strings.TrimSuffix(answered+": "+fault.Cut(message, longest), ": ")
	}
	return e.words()
}

// words is the server's message. Since 1.37 that calls an object corrupt if it cannot be converted,
// which invites a forced delete of a sound one.
func (e *Error) words() string {
	message := e.status.Message
	if at := strings.Index(message, "conversion webhook for"); at >= 0 && e.says("corrupt object") {
		return fault.Cut(message[at:], longest) + ". The server calls the object corrupt, but only its conversion has failed: do not delete it"
	}
	return fault.Cut(message, longest)
}

// safeDetails gives the parts of an error that cannot hold a value: who refused, and which fields.
func (e *Error) safeDetails() string {
	var parts []string
	if who := cmp.Or(calledHook.FindString(e.status.Message), deniedBy.FindString(e.status.Message)); who != "" {
		parts = append(parts, fault.Cut(who, 200))
	} else if e.status.Details != nil {
		for _, cause := range e.status.Details.Causes[:min(len(e.status.Details.Causes), 5)] {
			parts = append(parts, fmt.Sprintf("%s: %s", fault.Cut(cause.Field, 200), cause.Type))
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return ": " + strings.Join(parts, ", ")
}

func answer(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return &Error{}
}

// Code returns the HTTP status of the answer in err, or 0.
func Code(err error) int { return int(answer(err).status.Code) }

// Cause returns an error's text with no advice added: the server's own words, where it gave any.
func Cause(err error) string {
	if e := answer(err); lacksPermission(e) || IsConversion(err) {
		return e.words()
	}
	return err.Error()
}

// Says reports whether the server's message in err holds any of the phrases.
func Says(err error, phrases ...string) bool { return answer(err).says(phrases...) }

// IsNotFound reports a 404 that is no denial. For a write it does not prove that the object is gone:
// before 1.37, admission answers so for an object whose namespace is.
func IsNotFound(err error) bool { return Code(err) == http.StatusNotFound && !IsDenied(err) }

// IsConflict reports a failed precondition, or a name that is taken.
func IsConflict(err error) bool { return Code(err) == http.StatusConflict && !IsDenied(err) }

// IsForbidden reports that RBAC refused the request.
func IsForbidden(err error) bool { return lacksPermission(answer(err)) }

func lacksPermission(e *Error) bool {
	return e.status.Code == http.StatusForbidden && e.says(`forbidden: User "`) && !IsDenied(e)
}

// IsAllocated reports that another object has a port or an address which this one asks for.
func IsAllocated(err error) bool { return Says(err, "already allocated") }

// IsDenied reports that an admission webhook or policy refused the request.
func IsDenied(err error) bool { return deniedBy.MatchString(answer(err).status.Message) }

// isTooLarge reports an object over the size limit of the API server or of etcd.
func isTooLarge(err error) bool {
	return Code(err) == http.StatusRequestEntityTooLarge || Says(err, tooLarge...)
}

// IsConversion reports that the API server could not convert an object between versions.
func IsConversion(err error) bool {
	return Says(err, "conversion webhook for", "request to convert CR")
}

// IsConversionRefused reports that a conversion webhook was reached, and that its answer was a refusal or was invalid.
func IsConversionRefused(err error) bool {
	return Says(err, "conversion webhook for") && !Says(err, unreachable...)
}

// IsDryRunUnsupported reports that a dry-run was refused for being one. Old servers, aggregated servers
// and webhooks with side effects answer 400, and not all of them say why.
func IsDryRunUnsupported(err error) bool {
	e := answer(err)
	if e.says("does not support dry run", "dryRun is not supported", "dry run is not supported", "dry-run is not supported", "dryRun alpha feature is disabled") {
		return true
	}
	return e.status.Code == http.StatusBadRequest && !IsDenied(e) &&
		(e.status.Kind != "Status" || e.status.Message == "" || e.says("for an unknown reason"))
}

// MayHaveWritten reports that err answers the repeat of a write whose first try had no known outcome.
func MayHaveWritten(err error) bool { return answer(err).repeated }

// Continue returns the token with which a list goes on after 410 Gone, if the server gave one.
func Continue(err error) string { return answer(err).status.Continue }

// isSetupError reports a fault in our own credentials or trust, which no wait will mend.
func isSetupError(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted || strings.HasPrefix(err.Error(), "getting credentials")
}

func isDialError(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}
