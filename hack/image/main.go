// Command image wraps static programs in a container image, with no daemon and no base image.
//
//	image -tag NAME:TAG -o FILE [-arch ARCH] [-text FILE] PROGRAM...
//
// The programs and the text go into the root folder, and the first program is the entry point. The tarball is an OCI layout that also has
// Docker's manifest, so docker, podman, skopeo, ctr and kind all load it. The same input gives the same bytes.
package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"debug/elf"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// user is a number, since the kubelet cannot check runAsNonRoot against a name.
const user = "65532:65532"

const mediaType = "application/vnd.oci.image."

type file struct {
	name string
	data []byte
}

type descriptor struct {
	MediaType   string            `json:"mediaType"`
	Digest      string            `json:"digest"`
	Size        int               `json:"size"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

func main() {
	tag := flag.String("tag", "", "the image's full name, such as localhost/upgrade:dev")
	out := flag.String("o", "", "the tarball to write")
	arch := flag.String("arch", runtime.GOARCH, "the architecture of the programs")
	text := flag.String("text", "", "a file that is no program, such as the licences")
	flag.Parse()
	if err := run(*tag, *out, *arch, *text, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(tag, out, arch, text string, paths []string) error {
	if !strings.Contains(tag[strings.LastIndex(tag, "/")+1:], ":") || out == "" || len(paths) == 0 {
		return errors.New("usage: image -tag NAME:TAG -o FILE [-arch ARCH] [-text FILE] PROGRAM...")
	}
	var programs []file
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		program, err := elf.NewFile(bytes.NewReader(data))
		if err != nil || slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
			return fmt.Errorf("%s is not a static Linux program. Build it with CGO_ENABLED=0 GOOS=linux", path)
		}
		programs = append(programs, file{filepath.Base(path), data})
	}
	if text != "" {
		data, err := os.ReadFile(text)
		if err != nil {
			return err
		}
		programs = append(programs, file{filepath.Base(text), data})
	}
	return os.WriteFile(out, image(tag, arch, programs), 0o644)
}

func image(tag, arch string, programs []file) []byte {
	var files []file
	add := func(kind string, data []byte) descriptor {
		d := descriptor{MediaType: mediaType + kind, Digest: digest(data), Size: len(data)}
		files = append(files, file{d.path(), data})
		return d
	}
	content := archive(0o755, programs)
	layer := add("layer.v1.tar+gzip", compress(content))
	config := add("config.v1+json", encode(map[string]any{
		"architecture": arch, "os": "linux",
		"config": map[string]any{"User": user, "Entrypoint": []string{"/" + programs[0].name}, "WorkingDir": "/"},
		"rootfs": map[string]any{"type": "layers", "diff_ids": []string{digest(content)}},
	}))
	manifest := add("manifest.v1+json", encode(map[string]any{
		"schemaVersion": 2, "mediaType": mediaType + "manifest.v1+json", "config": config, "layers": []descriptor{layer},
	}))
	manifest.Annotations = map[string]string{
		"io.containerd.image.name":          tag,
		"org.opencontainers.image.ref.name": tag[strings.LastIndex(tag, ":")+1:],
	}
	return archive(0o644, append(files,
		file{"oci-layout", encode(map[string]any{"imageLayoutVersion": "1.0.0"})},
		file{"index.json", encode(map[string]any{"schemaVersion": 2, "manifests": []descriptor{manifest}})},
		file{"manifest.json", encode([]map[string]any{{"Config": config.path(), "RepoTags": []string{tag}, "Layers": []string{layer.path()}}})},
	))
}

func (d descriptor) path() string { return "blobs/" + strings.Replace(d.Digest, ":", "/", 1) }

func digest(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

func archive(mode int64, files []file) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, f := range files {
		check(w.WriteHeader(&tar.Header{Name: f.name, Mode: mode, Size: int64(len(f.data))}))
		_, err := w.Write(f.data)
		check(err)
	}
	check(w.Close())
	return out.Bytes()
}

func compress(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write(data)
	check(errors.Join(err, w.Close()))
	return out.Bytes()
}

func encode(value any) []byte {
	data, err := json.Marshal(value)
	check(err)
	return data
}

// check is for writes to memory, which only a bug can fail.
func check(err error) {
	if err != nil {
		panic(err)
	}
}
