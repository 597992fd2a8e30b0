//go:build broken

package replace

// without names the safeguard that this build lacks. The linker sets it.
var without string

func lacks(s safeguard) bool { return string(s) == without }
