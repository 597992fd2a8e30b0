.PHONY: docs dist dist-test

docs: ## Write the command reference, the index of findings and the walkthrough's output again
	go test ./pkg/cli -run TestTheCommandReferenceIsCurrent -update
	go test ./test/layout -run TestTheIndexOfFindingsIsCurrent -update
	go test ./test/cli -run TestTheWalkthrough -update

dist: ## Build the archives, the image and the sample chart into dist/ (VERSION and PLATFORMS override)
	hack/dist.sh

dist-test: tools ## Run a migration from dist/, from `go install` of this commit, and from another module
	go test -tags=dist -count=1 -timeout=30m -v ./test/dist
