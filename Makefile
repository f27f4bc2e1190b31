# `make help` lists the targets.

GO ?= go
PREFIX ?= $(if $(filter 0,$(shell id -u)),/usr/local,$(HOME)/.local)
BINDIR ?= $(PREFIX)/bin
# The packages that `unit`, `test` and `lint` cover, and more flags for `go test`.
PKG ?= ./...
TESTFLAGS ?=

# sluice-guest must be static. Everything else is built the same way, because
# each further set of flags compiles the Temporal server again, for minutes.
export CGO_ENABLED := 0

PROGRAMS := sluice sluice-guest sluice-jail
GO_VERSION := $(shell sed -n 's/^go //p' go.mod)
LINT_VERSION := v2.15.0
LINT := .tools/golangci-lint-$(LINT_VERSION)/golangci-lint
VULNCHECK_VERSION := v1.10.0
APT := $(if $(filter 0,$(shell id -u)),,sudo )env DEBIAN_FRONTEND=noninteractive apt-get -qq
REGISTRY := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sluice-test/docker-registry

.NOTPARALLEL:
.PHONY: dist vulncheck bench build install uninstall setup demo unit test test-full test-nested chaos soak fuzz lint clean help need-go need-chromium need-gh need-npm need-python3-pip need-registry

build: need-go ## Build sluice, sluice-guest and sluice-jail in bin/
	@test -x bin/sluice || echo 'A first build downloads Go modules and compiles the Temporal server, which takes several minutes.'
	$(GO) build -ldflags='-s -w' -o bin/ ./cmd/...

# sluice looks for the other two in its own folder and nowhere else.
install: build ## Copy the programs to PREFIX/bin: ~/.local, or /usr/local for root
	mkdir -p "$(DESTDIR)$(BINDIR)"
	install -m 755 $(addprefix bin/,$(PROGRAMS)) "$(DESTDIR)$(BINDIR)"
	@case "$(DESTDIR):$$PATH:" in /*|*":$(BINDIR):"*) ;; *) echo 'Add $(BINDIR) to your PATH.' ;; esac

uninstall: ## Remove the programs; tasks and the cache stay
	rm -f $(foreach program,$(PROGRAMS),"$(DESTDIR)$(BINDIR)/$(program)")

# -trimpath keeps this machine's paths out of a release, and costs a second build of everything.
dist: DISTFLAGS ?= -trimpath
dist: DIST ?= dist
dist: need-go ## Build an archive and a .deb for linux/amd64 in dist/, with their checksums
	GO='$(GO)' packaging/build "$(DIST)" $(DISTFLAGS)

setup: build ## Install whichever of QEMU, the guest kernel and the default image are missing
	@echo 'Checking for QEMU, the guest kernel and the default image. What is missing is listed, then installed.'
	bin/sluice setup --yes --no-packages $(SETUPFLAGS)

demo: setup ## Run a sample task in a VM, from approval to branch
	@$(GO) run ./examples/demo bin/sluice

unit: need-go ## Run the tests that need no VM, Temporal server or download
	$(GO) test $(TESTFLAGS) $(PKG)

test test-full: SETUPFLAGS := --driver qemu,gvisor,container
test: TAGS := integration
test-full: TAGS := integration,full
test: ## Set up, then run the unit, integration and end-to-end tests
test-full: ## The same, with the tests that are slow or need further programs
test test-full: setup need-chromium need-gh need-npm need-python3-pip need-registry
	@echo "The first run also fetches GitHub's API description, schema and examples (npm @octokit, 31 MB) and Claude Code (npm, 166 MB; test-full: four agents, 480 MB) into ~/.cache/sluice-test."
	@echo "It makes images of Debian's toolchains there too, and mirrors of a few packages, through this host's own settings."
	$(GO) test -tags $(TAGS) -count=1 -timeout $(if $(filter test,$@),28m,3h) $(TESTFLAGS) $(PKG)

test-nested: setup ## Run the conformance tests on SLUICE_TEST_FIRECRACKER, in an emulated host with KVM
	$(GO) test -c -tags integration -o .tools/e2e.test ./test/e2e
	$(GO) build -ldflags='-s -w' -o .tools/rogue ./test/rogue
	SLUICE_TEST_ROGUE=.tools/rogue test/nested/run .tools/e2e.test -test.v -test.timeout=2h -test.run=^TestConformance $(TESTFLAGS)

# VMS in a hundred of its tasks run under QEMU.
chaos: SEED ?= $(shell od -An -N2 -tu2 /dev/urandom | tr -d ' ')1
chaos: KILLS ?= 200
chaos: VMS ?= 10
chaos: SETUPFLAGS := --driver qemu,container
chaos: setup need-npm ## Kill servers and sandboxes KILLS times at points from SEED, and count the harm
	SLUICE_CHAOS_SEED=$(SEED) SLUICE_CHAOS_KILLS=$(KILLS) SLUICE_CHAOS_VMS=$(filter-out 0,$(VMS)) \
		$(GO) test -tags integration -count=1 -timeout 0 -v -run '^TestP7Chaos$$' ./test/e2e

soak: TASKS ?= 1000
soak: SETUPFLAGS := --driver container
soak: setup ## Send TASKS tasks through one server, and check that it keeps nothing but their records
	SLUICE_SOAK_TASKS=$(TASKS) $(GO) test -tags integration,full -count=1 -timeout 0 -v -run '^TestSoak$$' ./test/e2e

fuzz: FUZZTIME ?= 1m
fuzz: need-go ## Run each fuzz test for FUZZTIME; what one finds is written to its testdata, and is a test from then on
	@grep -rE --include='*_test.go' -o '^func Fuzz\w+' . | while IFS=: read -r file name; do \
		echo "$${name#func } in $$(dirname "$$file")"; \
		$(GO) test "$$(dirname "$$file")" -run '^$$' -fuzz "^$${name#func }$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 2s || exit; \
	done

bench: SETUPFLAGS := --driver container
bench: setup need-npm ## Measure Sluice beside the bare parts, and on large repositories and many tasks
	$(GO) run ./test/bench/large bin/sluice
	$(GO) run ./test/bench/audit bin/sluice
	$(GO) run ./test/bench/scale
	$(GO) run ./test/bench/traffic
	$(GO) run ./test/bench/latency

lint: need-go $(LINT) ## Run go vet and golangci-lint, on tests and every build tag too
	$(GO) vet -tags integration,full $(PKG)
	$(LINT) run $(PKG)

$(LINT):
	@echo 'Building golangci-lint $(LINT_VERSION) into .tools/, which takes a few minutes.'
	GOBIN="$(CURDIR)/$(@D)" $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

vulncheck: need-go ## Look up the code that the programs call in Go's vulnerability database
	$(GO) run golang.org/x/vuln/cmd/govulncheck@$(VULNCHECK_VERSION) $(VULNFLAGS) ./cmd/...

clean: ## Remove bin/, dist/ and .tools/
	rm -rf bin dist .tools

help: ## List the targets
	@awk -F':.*## ' '/^[a-z-]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' Makefile

# `go list` fails if this Go is older than go.mod asks and cannot fetch a newer one.
need-go:
	@command -v $(GO) >/dev/null || { \
		echo 'Sluice needs Go $(GO_VERSION) or later, and there is no go on the PATH. Get it from https://go.dev/dl/.' >&2; exit 1; }
	@$(GO) list -m >/dev/null || { \
		echo "Sluice needs Go $(GO_VERSION) or later, and this is $$(cd / && $(GO) version). Get it from https://go.dev/dl/." >&2; exit 1; }

# Each of these is a Debian package, which is installed if its check fails.
need-chromium: CHECK := command -v "$${SLUICE_TEST_CHROMIUM:-chromium}"
need-gh: CHECK := command -v gh
need-npm: CHECK := command -v npm
need-python3-pip: CHECK := python3 -m pip --version
need-chromium need-gh need-npm need-python3-pip:
	@{ $(CHECK); } >/dev/null 2>&1 && exit; \
	command -v apt-get >/dev/null || { echo 'The tests need $(@:need-%=%). Install it, then run this again.' >&2; exit 1; }; \
	echo 'Installing $(@:need-%=%), which the tests need, with: $(APT) install $(@:need-%=%)'; \
	$(APT) update; $(APT) install -y --no-install-recommends $(@:need-%=%)

# It is only unpacked, since installing the package starts a server on every interface.
need-registry:
	@test -x "$(REGISTRY)/usr/bin/docker-registry" && exit; \
	echo "Unpacking Debian's docker-registry, which a test runs on loopback, into $(REGISTRY)"; \
	mkdir -p "$(REGISTRY)" && cd "$(REGISTRY)" && rm -f ./*.deb && \
	{ apt-get -qq download docker-registry || { $(APT) update && apt-get -qq download docker-registry; }; } && \
	dpkg-deb -x docker-registry_*.deb .
