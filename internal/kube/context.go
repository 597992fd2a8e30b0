package kube

import "context"

type contextKey int

const (
	withholdKey contextKey = iota
	scrubKey
	retryDeniedKey
)

// Withhold marks the requests under ctx as carrying values from Secrets. Their errors then leave out
// the server's own words, which may quote what was sent. Requests for Secrets need no mark.
func Withhold(ctx context.Context) context.Context { return context.WithValue(ctx, withholdKey, true) }

// Withheld reports whether Withhold marked ctx.
func Withheld(ctx context.Context) bool { return ctx.Value(withholdKey) != nil }

// Scrubbing passes the text of each answer under ctx through scrub, as it may name what an expression asked for.
func Scrubbing(ctx context.Context, scrub func(string) string) context.Context {
	return context.WithValue(ctx, scrubKey, scrub)
}

// RetryDenied makes the writes under ctx try n more times when admission denies them.
func RetryDenied(ctx context.Context, n int) context.Context {
	return context.WithValue(ctx, retryDeniedKey, n)
}
