# Go and make are all that these need: hack/tool.sh installs the other programs under .cache/.

.DEFAULT_GOAL := help
.PHONY: help build tools test test-short test-versions test-lagging test-real lint lint-real demo

# kustomize can load Go plugins, which no build here uses. Left in, that keeps the linker from dropping dead code.
export GOFLAGS += -tags=kustomize_disable_go_plugin_support

# The tests often wait for servers, so more packages and tests run at once than there are cores.
# -vet=off, because lint runs vet. GOGC reaches the linker, the tests, etcd and the API servers, but not cmd/upgrade.
CACHED_GO_TEST = GOGC=400 go test -vet=off -p=3 -parallel=6 -timeout=20m
# Go's test cache does not know that a test runs cmd/upgrade or a server.
GO_TEST = $(CACHED_GO_TEST) -count=1

# Packages start and report in this order: the quick answers, then the longest, so that none of those ends alone.
UNIT = ./examples/... ./internal/... ./pkg/...
PACKAGES = $(UNIT) ./test/verbs ./test/storage ./test/verify ./test/apply ./test/restore ./...

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-15s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/upgrade
	go build -o bin/upgrade ./cmd/upgrade

tools: ## Install the programs that the tests need
	@for tool in etcd kube-apiserver kubectl kube-controller-manager helm; do hack/tool.sh $$tool >/dev/null || exit; done

test: tools ## Test on a real control plane, with the race detector (PACKAGES and K8S_VERSION narrow it)
	go build -race -o bin/upgrade-race ./cmd/upgrade
	TESTENV_BINARY="$${TESTENV_BINARY:-$(CURDIR)/bin/upgrade-race}" $(GO_TEST) -short=false -race $(PACKAGES)

# Linking takes longer than these tests do. So unit tests may come from the cache, and the packages in which
# -short would skip every test are left out.
test-short: build ## Run the tests that need no control plane
	$(CACHED_GO_TEST) -short $(UNIT)
	TESTENV_BINARY="$${TESTENV_BINARY:-$(CURDIR)/bin/upgrade}" $(GO_TEST) -short ./test/offline ./test/compat ./test/layout

test-versions: ## The same tests on Kubernetes 1.37, 1.29 and 1.25
	KUBEBUILDER_ASSETS= K8S_VERSION=1.37.2 $(MAKE) test
	KUBEBUILDER_ASSETS= K8S_VERSION=1.29.4 $(MAKE) test
	KUBEBUILDER_ASSETS= K8S_VERSION=1.25.3 $(MAKE) test

test-lagging: ## The storage tests on two API servers over one etcd, of which one lags
	TESTENV_LAG=500ms $(MAKE) test PACKAGES=./test/storage

test-real: build tools ## Test on the conversions of MetalLB, prometheus-operator and Tekton
	cd test/real && TESTENV_BINARY="$${TESTENV_BINARY:-$(CURDIR)/bin/upgrade}" $(GO_TEST) -v ./...

# golangci-lint caches findings with their absolute paths, under keys that leave the path out. In a shared cache,
# one checkout would get another's file names, and //nolint comments would be looked for there.
lint lint-real: export GOLANGCI_LINT_CACHE = $(CURDIR)/.cache/lint-$(firstword $(shell pwd | cksum))
lint: ## Run golangci-lint
	lint=$$(hack/tool.sh golangci-lint) && "$$lint" run --allow-serial-runners $(PACKAGES)

lint-real: ## The same for test/real, which is a module of its own
	lint=$$(hack/tool.sh golangci-lint) && cd test/real && "$$lint" run --allow-serial-runners ./...

demo: ## Watch an upgrade on a throwaway control plane
	@for tool in etcd kube-apiserver; do hack/tool.sh $$tool >/dev/null || exit; done
	@go run ./examples/widget/demo

-include hack/*.mk
