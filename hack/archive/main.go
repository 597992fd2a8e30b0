// Command archive packs the content of a folder as .zip or .tar.gz, so that a release needs neither zip nor GNU tar.
package main

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"strings"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: archive FOLDER FILE.zip|FILE.tar.gz")
		os.Exit(1)
	}
	if err := pack(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "archive:", err)
		os.Exit(1)
	}
}

func pack(folder, path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	if strings.HasSuffix(path, ".zip") {
		zipped := zip.NewWriter(file)
		return errors.Join(zipped.AddFS(os.DirFS(folder)), zipped.Close(), file.Close())
	}
	compressed := gzip.NewWriter(file)
	tarred := tar.NewWriter(compressed)
	return errors.Join(tarred.AddFS(os.DirFS(folder)), tarred.Close(), compressed.Close(), file.Close())
}
