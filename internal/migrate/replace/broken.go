//go:build !broken

package replace

// lacks is true only in a build that is broken on purpose, with which the fault test shows that it can fail.
func lacks(safeguard) bool { return false }
