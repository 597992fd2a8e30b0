// Package version says which release of upgrade this is.
package version

import "runtime/debug"

const module = "github.com/upgrade/upgrade"

// stamped is set by the linker in a release build.
var stamped string

// String returns the release, also where upgrade is a library in another program.
func String() string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module && m.Version != "" && m.Version != "(devel)" {
				return m.Version
			}
		}
	}
	return "devel"
}
