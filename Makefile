# ARGS goes to the test runner or the benchmark: make test ARGS=watch, make bench ARGS=--help.
ARGS ?=
PROFILE ?= release

.PHONY: test demo bench test-docker server

test: server
	cargo test --all-features -- $(ARGS)

# Given REDIS_URL, the demo needs no server of its own. The tests still do, to break and restart.
demo: $(if $(REDIS_URL),,server)
	cargo run --profile $(PROFILE) --example flash_sale

bench: server
	@cargo run --profile $(PROFILE) --manifest-path bench/Cargo.toml -- --chart bench/ratios.svg $(ARGS)

test-docker: server
	scripts/with-docker-server cargo test --all-features --test suite -- $(ARGS)

server:
	@scripts/ensure-server
