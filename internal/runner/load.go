package runner

import (
	"context"
	"io/fs"

	"github.com/upgrade/upgrade/internal/migrate/jq"
	"github.com/upgrade/upgrade/internal/migrate/spec"
)

// Embedded returns the folder of a program's own file system that holds its migrations.
func Embedded(fsys fs.FS) fs.FS {
	if info, err := fs.Stat(fsys, "migrations"); err == nil && info.IsDir() {
		if sub, err := fs.Sub(fsys, "migrations"); err == nil {
			return sub
		}
	}
	return fsys
}

// LoadOptions makes a program's Go edits known to the loader.
func LoadOptions(funcs map[string]func(context.Context, map[string]any) error) spec.Options {
	opts := spec.Options{Funcs: map[string]jq.Func{}}
	for name, fn := range funcs {
		opts.Funcs[name] = fn
	}
	return opts
}
