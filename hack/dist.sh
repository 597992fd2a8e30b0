#!/usr/bin/env bash
# Builds a release into dist/: static archives, the image, the sample chart and their checksums.
# VERSION defaults to the commit's tag, and PLATFORMS to all. IMAGE names the image.
set -euo pipefail
cd "$(dirname "$0")/.."

tag=$(git describe --tags --exact-match --match 'v[0-9]*' 2>/dev/null || echo "v0.0.0-g$(git rev-parse --short=12 HEAD)")
version=${VERSION:-$tag}
image=${IMAGE:-localhost/upgrade:$version}
platforms=${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
rm -rf dist
mkdir dist

for platform in $platforms; do
	os=${platform%/*} arch=${platform#*/}
	name=upgrade_${version#v}_${os}_$arch
	echo "building $name" >&2
	mkdir "$work/$name"
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath -o "$work/$name/" \
		-ldflags="-s -w -X github.com/upgrade/upgrade/internal/version.stamped=$version" ./cmd/upgrade
	go run ./hack/licenses "$work/$name"/upgrade* >"$work/$name/THIRD_PARTY_LICENSES"
	cp -R README.md docs schema "$work/$name/"
	go run ./hack/archive "$work/$name" "dist/$name.$([ "$os" = windows ] && echo zip || echo tar.gz)"
	if [ "$os" = linux ]; then
		go run ./hack/image -arch "$arch" -tag "$image" -text "$work/$name/THIRD_PARTY_LICENSES" -o "dist/upgrade_${version#v}_image_$arch.tar" "$work/$name/upgrade"
	fi
done

# The chart keeps the version of the sample operator, and its hooks get this release's image.
cp -R manifests/chart "$work/chart"
sed "s|^upgrade: {}\$|upgrade: {image: \"$image\"}|" manifests/chart/values.yaml >"$work/chart/values.yaml"
"$(hack/tool.sh helm)" package "$work/chart" --app-version "$version" --destination dist >&2

(cd dist && { if command -v sha256sum >/dev/null; then sha256sum -- *; else shasum -a 256 -- *; fi; } >"$work/checksums.txt")
mv "$work/checksums.txt" dist/
ls dist
