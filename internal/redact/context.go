package redact

import "context"

type withholdKey struct{}

// Withhold marks the requests under ctx as carrying values from Secrets. Their errors then leave out the server's own
// words, which may quote what was sent, and the names that are among values. Requests for Secrets need no mark.
func Withhold(ctx context.Context, values *Values) context.Context {
	return context.WithValue(ctx, withholdKey{}, values)
}

// Withheld reports whether Withhold marked ctx.
func Withheld(ctx context.Context) bool { return ctx.Value(withholdKey{}) != nil }

// Scrub hides in text the values that ctx was marked with.
func Scrub(ctx context.Context, text string) string {
	if values, ok := ctx.Value(withholdKey{}).(*Values); ok {
		return values.Scrub(text)
	}
	return text
}
