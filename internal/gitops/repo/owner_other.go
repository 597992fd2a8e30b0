//go:build !unix

package repo

import (
	"io/fs"
	"os"
)

// keepOwner has nothing to do where a new file takes its permissions from its folder.
func keepOwner(*os.File, fs.FileInfo) {}
