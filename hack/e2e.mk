# The image, the sample manifests, and the tests in real pods.

.PHONY: image manifests e2e FORCE

IMAGE = localhost/upgrade:dev
ARCH = $(shell go env GOARCH)
STATIC = CGO_ENABLED=0 GOOS=linux GOARCH=$(ARCH) go build -trimpath -ldflags='-s -w'
WRAP = go run ./hack/image -arch $(ARCH)

image: ## Write the image to dist/upgrade.tar, with no Docker daemon (IMAGE names it, ARCH may be arm64)
	$(STATIC) -o dist/upgrade ./cmd/upgrade
	go run ./hack/licenses dist/upgrade >dist/THIRD_PARTY_LICENSES
	$(WRAP) -tag $(IMAGE) -text dist/THIRD_PARTY_LICENSES -o dist/upgrade.tar dist/upgrade

manifests: build ## Write manifests/ again from migrations/
	manifests/generate.sh bin/upgrade manifests

.cache/e2e/standin.tar: test/e2e/standin/main.go hack/image/main.go
	$(STATIC) -o .cache/e2e/standin ./test/e2e/standin
	$(WRAP) -tag localhost/standin:e2e -o $@ .cache/e2e/standin

.cache/e2e/upgrade.tar: FORCE
	$(STATIC) -o .cache/e2e/upgrade ./cmd/upgrade
	$(WRAP) -tag localhost/upgrade:e2e -o $@ .cache/e2e/upgrade

.cache/e2e/webhook.tar: FORCE
	$(STATIC) -o .cache/e2e/webhook ./examples/widget/webhook
	$(WRAP) -tag localhost/widget-webhook:e2e -o $@ .cache/e2e/webhook

e2e: build .cache/e2e/upgrade.tar .cache/e2e/webhook.tar .cache/e2e/standin.tar ## Test in real pods, on a node of its own (needs root) or on E2E_KUBECONFIG
	go test -c -tags e2e -o .cache/e2e/e2e.test ./test/e2e
	test/e2e/run.sh $(E2E_FLAGS)
