//go:build unix

package repo

import (
	"io/fs"
	"os"
	"syscall"
)

// keepOwner matters to root, as in a container with a checkout mounted. Others may not give a file away, and need not.
func keepOwner(file *os.File, original fs.FileInfo) {
	if stat, ok := original.Sys().(*syscall.Stat_t); ok {
		_ = file.Chown(int(stat.Uid), int(stat.Gid))
	}
}
