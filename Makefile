# ARGS goes to the test runner or the benchmark: make test ARGS=watch, make bench ARGS=--help.
ARGS ?=
PROFILE ?= release
# The services of docker-compose.yml that test-docker runs the suite against.
SERVICES ?= redis sentinel cluster

.PHONY: test demo bench bench-memory test-docker server

test: server
	cargo test --all-features -- $(ARGS)

# Given REDIS_URL, the demo needs no server of its own. The tests still do, to break and restart.
demo: $(if $(REDIS_URL),,server)
	cargo run --profile $(PROFILE) --example flash_sale

bench: server
	@cargo run --profile $(PROFILE) --manifest-path bench/Cargo.toml -- --chart bench/ratios.svg $(ARGS)

bench-memory: server
	@cargo run --profile $(PROFILE) --manifest-path bench/Cargo.toml --bin memory

test-docker: server
	for service in $(SERVICES); do \
		scripts/with-docker-server $$service cargo test --all-features --test suite -- $(ARGS) || exit; \
	done

server:
	@scripts/ensure-server
