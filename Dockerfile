# A static, non-root image with no shell. `make image` gives the same with no Docker daemon.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION
RUN CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH go build -trimpath \
    -ldflags="-s -w -X github.com/upgrade/upgrade/internal/version.stamped=$VERSION" -o /upgrade ./cmd/upgrade
RUN go run ./hack/licenses /upgrade >/THIRD_PARTY_LICENSES

FROM scratch
COPY --from=build /upgrade /THIRD_PARTY_LICENSES /
# A number, since the kubelet cannot check runAsNonRoot against a name.
USER 65532:65532
ENTRYPOINT ["/upgrade"]
