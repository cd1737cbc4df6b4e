GOLANGCI_VERSION := v2.15.0
GOLANGCI         := bin/golangci-lint-$(GOLANGCI_VERSION)
NFPM             := github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
GOVULNCHECK      := golang.org/x/vuln/cmd/govulncheck@v1.10.0
ALL_TAGS         := interop,full,bench

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
SHARE  ?= $(PREFIX)/share

VERSION  ?= 0.2.0
COMMIT   := $(shell git rev-parse HEAD 2>/dev/null || echo unknown)
MODIFIED := $(if $(shell git status --porcelain 2>/dev/null),true,false)
GO_BUILD := CGO_ENABLED=0 go build -ldflags '-s -w -X kdir/cmd.release=$(VERSION) -X kdir/cmd.commit=$(COMMIT) -X kdir/cmd.modified=$(MODIFIED)'
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

# ONLY is a pattern that picks interop tests, benchmarks or fuzz targets by name. TESTFLAGS go to the interop tests.
ONLY     ?= .
SCALE    ?= 1
FUZZTIME ?= 10s

.PHONY: build install install-links dist vulncheck test vet lint format generate demo fuzz interop interop-full acks-experiment bench clean

build: ## Build bin/kdir, a static binary
	$(GO_BUILD) -o bin/kdir .

# Not phony, so that "make build && sudo make install" needs no Go for root.
bin/kdir: $(shell find main.go go.mod cmd pkg store -type f ! -name '*_test.go')
	$(GO_BUILD) -o $@ .

install: bin/kdir ## Install kdir, its man pages, completions and manual under DESTDIR and PREFIX
	packaging/install.sh bin/kdir "$(DESTDIR)$(BINDIR)" "$(DESTDIR)$(SHARE)"

# Without -f, so that Kafka's own scripts are never replaced.
install-links: install ## Also link the names of the Kafka tools that kdir stands in for, with and without .sh, to kdir
	@set -e; cd "$(DESTDIR)$(BINDIR)"; for tool in kafka-topics kafka-configs kafka-log-dirs kafka-consumer-groups kafka-get-offsets kafka-delete-records kafka-broker-api-versions; do \
		for link in $$tool $$tool.sh; do [ "$$(readlink $$link)" = kdir ] || ln -sv kdir $$link; done; \
	done

dist: ## Make archives, debs, rpms and their checksums in dist/
	rm -rf dist
	GOBIN="$(CURDIR)/bin" go install $(NFPM)
	set -e; for platform in $(PLATFORMS); do \
		GOOS=$${platform%/*} GOARCH=$${platform#*/} $(GO_BUILD) -trimpath -o dist/kdir .; \
		packaging/pack.sh $(VERSION) $${platform%/*} $${platform#*/}; \
	done
	cd dist && rm kdir && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) kdir* >SHA256SUMS

vulncheck: ## Look for known vulnerabilities; needs the Go vulnerability database
	go run $(GOVULNCHECK) ./...

test: ## Run every test that needs only Go
	go test ./...

vet:
	go vet -tags $(ALL_TAGS) ./...

lint: $(GOLANGCI)
	$(GOLANGCI) run

format: $(GOLANGCI) ## Format the code, and wrap its long lines
	$(GOLANGCI) fmt

$(GOLANGCI):
	GOBIN="$(CURDIR)/bin" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)
	mv bin/golangci-lint $@

generate: ## Rewrite man/ and completions/
	go run ./cmd/generate

demo: build ## Run the main job on a copy of a directory that a real broker wrote
	@set -e; dir=$$(mktemp -d); trap 'rm -rf "$$dir"' EXIT; \
	go run ./store/storetest/unpack kraft-4.4 "$$dir"; cd "$$dir"; now=$$(cat expected/now); \
	for job in 'log-dirs describe' 'retention explain' 'retention run'; do \
		printf '\n$$ kdir %s --server-properties server.properties --now %s\n' "$$job" "$$now"; \
		"$(CURDIR)/bin/kdir" $$job --server-properties server.properties --now "$$now"; \
	done

fuzz: ## Run each fuzz target for FUZZTIME
	@set -e; for found in $$(grep -rEo --include '*_test.go' '^func Fuzz[A-Za-z0-9_]+' . | sed 's/func //' | grep -iE ':.*($(ONLY))'); do \
		echo "$$found"; go test -run '^$$' -fuzz "^$${found#*:}\$$" -fuzztime $(FUZZTIME) "$${found%/*}"; \
	done

interop: ## Test against real brokers; needs Java 17 and Maven
	go test $(TESTFLAGS) -tags interop -count 1 -parallel 4 -timeout 30m -run '(?i)$(ONLY)' ./interop/...

interop-full: ## The same with more seeds, and the long runs
	go test $(TESTFLAGS) -tags interop,full -count 1 -parallel 4 -timeout 3h -run '(?i)$(ONLY)' ./interop/...

acks-experiment: ## Kill brokers under producers, and print what was lost as a Markdown table
	@cd interop && go test -tags interop,full -count 1 -timeout 1h -run '^TestAcksExperiment$$'

bench: ## Time kdir beside Kafka's tools; SCALE multiplies the workloads
	@cd interop/bench && go test -tags bench -timeout 6h -run '(?i)$(ONLY)' -scale $(SCALE)
	@go test -run '^$$' -bench '(?i)$(ONLY)' -benchtime 1x ./pkg/core/placement

clean:
	rm -rf bin dist
