package webhook

import (
	"errors"
	"regexp"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
)

// Kind sorts the ways in which a webhook that is up can fail a conversion.
type Kind int

// The kinds of failure.
const (
	Refused     Kind = iota + 1 // it said no, by the protocol
	Crashed                     // it panicked, cut the connection or answered 500
	Malformed                   // the answer is not a ConversionReview with a response
	WrongUID                    // response.uid is not the request's
	WrongCount                  // more or fewer objects came back
	WrongOrder                  // the objects came back in another order
	WrongType                   // an object has the wrong apiVersion or kind
	Renamed                     // an object has another name, namespace or uid
	NoMetadata                  // an object has no metadata
	BadMetadata                 // an object has labels or annotations that are not valid
	TooLarge                    // an object's annotations are over the limit
)

// Error is a conversion that the API server would fail.
type Error struct {
	Kind Kind
	// Path is the field at fault, if there is one.
	Path  object.Path
	Cause string
	// Cut marks a crash that the API server saw only as a connection that ended.
	Cut bool
}

func (e *Error) Error() string {
	if e.Kind == Refused {
		return "the conversion webhook refused: " + e.Cause
	}
	return "the conversion webhook failed: " + e.Cause
}

// Exit sorts the error for fault.ExitCode.
func (e *Error) Exit() int { return fault.ExitRefused }

// KindOf returns the kind of the Error in err, or 0.
func KindOf(err error) Kind {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Kind
	}
	return 0
}

const maxCause = 400

// recovered matches a refusal that stands for a panic. The first is all that controller-runtime says of one.
var recovered = regexp.MustCompile(`internal error occurred during conversion|\bpanic(ked)?\b|runtime error: |entry in nil map|NullPointerException`)

func refusal(message string) *Error {
	if recovered.MatchString(message) {
		return &Error{Kind: Crashed, Cause: "it recovered from a panic, and said: " + fault.Cut(message, maxCause)}
	}
	return &Error{Kind: Refused, Cause: fault.Cut(message, maxCause)}
}

// relayed maps the API server's words for a failed conversion to kinds. The first match counts, and
// kind 0 says that the server got no answer from the webhook.
var relayed = []struct {
	words *regexp.Regexp
	kind  Kind
	path  object.Path
}{
	{regexp.MustCompile(`^failed: (Post ".*(EOF|stream error)|an error on the server)`), Crashed, nil},
	{regexp.MustCompile(`^failed: the server rejected our request`), Refused, nil},
	{regexp.MustCompile(`^failed: (Post "|the server |Timeout: |service "[^"]*" not found|context (deadline|canceled))|no endpoints available`), 0, nil},
	{regexp.MustCompile(`^failed: expected response\.uid`), WrongUID, nil},
	{regexp.MustCompile(`^failed: (expected webhook response|no response provided|couldn't get version/kind|serializer for|0-length response)`), Malformed, nil},
	{regexp.MustCompile(`^returned \d+ objects|^failed, no objects`), WrongCount, nil},
	{regexp.MustCompile(`^returned.*invalid groupVersion`), WrongType, object.Keys("apiVersion")},
	{regexp.MustCompile(`^returned.*(invalid|same) kind`), WrongType, object.Keys("kind")},
	{regexp.MustCompile(`^returned.*same name:`), Renamed, object.Keys("metadata", "name")},
	{regexp.MustCompile(`^returned.*same namespace:`), Renamed, object.Keys("metadata", "namespace")},
	{regexp.MustCompile(`^returned.*same UID:`), Renamed, object.Keys("metadata", "uid")},
	{regexp.MustCompile(`^returned.*(missing metadata|invalid metadata of type \S+) in converted`), NoMetadata, object.Keys("metadata")},
	{regexp.MustCompile(`^returned.*metadata\.annotations?: Too long`), TooLarge, object.Keys("metadata", "annotations")},
	{regexp.MustCompile(`^returned.*metadata\.labels`), BadMetadata, object.Keys("metadata", "labels")},
	{regexp.MustCompile(`^returned.*metadata\.annotation`), BadMetadata, object.Keys("metadata", "annotations")},
	{regexp.MustCompile(`^returned`), Malformed, nil},
}

var relayedStart = regexp.MustCompile(`conversion webhook for \S+ Kind=\S+ `)

// Relayed reads a failed conversion out of an API server's message. It returns nil if the message
// is about something else, or says that the webhook did not answer.
func Relayed(message string) *Error {
	at := relayedStart.FindStringIndex(message)
	if at == nil {
		return nil
	}
	rest := message[at[1]:]
	for _, known := range relayed {
		if !known.words.MatchString(rest) {
			continue
		}
		if known.kind == 0 {
			return nil
		}
		return &Error{Kind: known.kind, Path: known.path, Cause: fault.Cut(strings.TrimPrefix(rest, "failed: "), maxCause),
			Cut: strings.HasPrefix(rest, `failed: Post "`)}
	}
	return refusal(strings.TrimPrefix(rest, "failed: "))
}
