# RACE=-race adds the race detector, which needs cgo. LONG=1 adds the long tests.
RACE ?=
LONG ?=
PACKAGES ?= ./...
UNIT_PACKAGES = $(shell go list ./... | grep -v /berth/test/)
TESTFLAGS ?=
SEED ?= 1
SEEDS ?= 20
JOBS ?= 100
EVENTS ?= 300
SOAK ?= 10m
FUZZTIME ?= 10s
# A module of its own, which ./... does not reach.
EXAMPLE := examples/plugin

GOLANGCI_LINT_VERSION := 2.12.2

# Tests, vet and the linter use the same flags, so they share one build of the dependencies.
CHECK_ENV = GOFLAGS="$(strip $(shell go env GOFLAGS) $(RACE))"

.DEFAULT_GOAL := help
.PHONY: help build dist unit test compat bench gangs reservations faults differential soak fuzz lint vet tidy tidy-check manifests manifests-check image-check verify verify-raced verify-unraced verify-static

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/berth
	go build -o bin/berth ./cmd/berth

dist: ## Build archives and checksums in dist/, for each OS/ARCH in PLATFORMS
	hack/dist.sh

# Many of these tests wait for the embedded store, so more packages than cores run at once.
unit: ## Run the packages' own tests, which need no cluster
	@$(CHECK_ENV) go test -p 6 -short -vet=off $(TESTFLAGS) $(UNIT_PACKAGES)

test: ## Run the tests, fetching the Kubernetes control plane, helm and promtool if need be; LONG=1 adds the long ones
	$(CHECK_ENV) hack/test.sh $(if $(LONG),,-short) $(TESTFLAGS) $(PACKAGES)
	@$(if $(LONG),,echo "The long tests were left out. make test LONG=1 runs them too.")

compat: ## Compare with the latest release; `make test LONG=1` includes this
	$(CHECK_ENV) hack/test.sh $(TESTFLAGS) ./test/compat/...

fuzz: ## Fuzz each decoder for FUZZTIME
	grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z]*' . | while IFS=': ' read -r file _ name; do \
		go test "$$(dirname "$$file")" -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x || exit; \
	done

faults: ## Run the fault suite with SEEDS seeds, from SEED on
	go test -count=1 -v -timeout 2h ./test/faults -run TestFaults -seed $(SEED) -seeds $(SEEDS)

differential: ## Compare kube-scheduler with and without berth on SEEDS random clusters, from SEED on
	hack/test.sh -v -timeout 2h ./test/differential -run TestDifferential/main -seed $(SEED) -seeds $(SEEDS)

gangs: ## Run JOBS seeded Jobs, from SEED, on a real cluster, and check that each starts whole
	hack/test.sh -v -timeout 2h ./test/kube -run TestSeededJobsStartWhole -gang-seed $(SEED) -gang-jobs $(JOBS)

reservations: ## Upset reservations on a real cluster with EVENTS seeded events, from SEED, and check that they recover
	hack/test.sh -v -timeout 2h ./test/kube -run TestReservations/seeded -reservation-seed $(SEED) -reservation-events $(EVENTS)

bench: ## Measure berth against its baselines, and draw docs/latency.svg
	hack/test.sh -v -count=1 -timeout 1h ./test/bench -measure -chart "$(CURDIR)/docs/latency.svg"
	go test -v -count=1 -timeout 1h ./internal/engine -run TestGatheringAgainstOtherOrders -measure

soak: ## Check that heap, goroutines and database level off within SOAK (at least 4m)
	go test -count=1 -v -timeout 24h ./test/faults -run TestSoak -soak $(SOAK)

lint: ## Run golangci-lint, which also checks formatting and import directions
	dir=$$(hack/conda-install.sh golangci-lint $(GOLANGCI_LINT_VERSION)) && PATH="$$dir:$$PATH"; \
	$(CHECK_ENV) golangci-lint run $(PACKAGES) && cd $(EXAMPLE) && $(CHECK_ENV) golangci-lint run ./...

vet: ## Run go vet
	$(CHECK_ENV) go vet $(PACKAGES)
	$(CHECK_ENV) go -C $(EXAMPLE) vet ./...

tidy: ## Tidy the modules; the example follows the versions of the main one
	go mod tidy
	go -C $(EXAMPLE) mod tidy
	go -C hack/tools mod tidy

tidy-check: ## Fail if a go.mod or go.sum is not tidy
	go mod tidy -diff
	go -C $(EXAMPLE) mod tidy -diff
	go -C hack/tools mod tidy -diff

manifests: ## Generate the Reservation kind's definition from its Go types, and the plain manifests from the chart
	hack/manifests.sh

manifests-check: ## Fail if those generated files are out of date
	hack/manifests.sh --check

image-check: ## Run the Dockerfile's build command, and check that the binary is static
	hack/check-image-build.sh

# On two cores, the race detector on every suite would take more than half an hour. It is kept for the packages' own
# tests, and for the fault suite. The other suites use the image's build flags, and so reuse its build.
RACED_SUITES := ./test/faults
# The longest suites start first, so that no core idles at the end.
LONGEST_SUITES := ./test/kube ./test/controlplane ./test/karmada
AS_IN_IMAGE := CGO_ENABLED=0 GOFLAGS="$(shell go env GOFLAGS) -trimpath"

verify: tidy-check manifests-check image-check verify-raced verify-unraced verify-static ## Run everything that CI runs

verify-raced:
	$(MAKE) test LONG=1 RACE=-race PACKAGES="$(RACED_SUITES) $(UNIT_PACKAGES)"

verify-unraced:
	$(AS_IN_IMAGE) $(MAKE) test LONG=1 RACE= PACKAGES="$(LONGEST_SUITES) $$(go list ./test/... | grep -v $(RACED_SUITES:.%=-e %$$) | xargs)"

verify-static:
	$(AS_IN_IMAGE) $(MAKE) vet lint RACE=
