# Nothing started from here may reach the real metadata service or AWS.
export AWS_EC2_METADATA_SERVICE_ENDPOINT := http://127.0.0.1:9
export AWS_ENDPOINT_URL := http://127.0.0.1:9

SCRIPTS := .ci/run bootstrap/*.sh bootstrap/emr-cargo tests/tools/fetch tests/system/isolate tests/system/boot
WITH_LINTERS := linters=$$(tests/tools/fetch lint) && PATH="$$linters/bin:$$PATH"
UNPACKED := $(abspath $(or $(CARGO_TARGET_DIR),target))/unpacked
# Compiling the AWS SDK takes minutes and 9 GB. The system tests run the binary that `dist` builds with it.
NO_SDK := --locked --no-default-features
DOC_TESTS := doctor::checks::tests::the_manual_lists_every_check \
	doctor::property_keys::the_list_of_keys_contains_every_key_in_hadoops_jars \
	live_view::the_live_view_of_three_applications

.PHONY: build lint lint-aws audit test-unit test test-system dist demo bench docs

build:
	cargo build --locked --release

lint:
	cargo fmt --all --check
	cargo fmt --manifest-path tests/tools/conda-install/Cargo.toml --check
	cargo clippy $(NO_SDK) --workspace --all-targets -- -D warnings
	cargo clippy $(NO_SDK) --test system --test demo -- -D warnings
	$(WITH_LINTERS) shellcheck $(SCRIPTS)
	$(WITH_LINTERS) actionlint .github/workflows/release.yml

lint-aws:
	cargo clippy --locked --lib --bins -- -D warnings

audit:
	$(WITH_LINTERS) cargo-deny --locked check --hide-inclusion-graph licenses bans sources

# The tests that need no JVM.
test-unit:
	cargo test $(NO_SDK) --workspace --lib

# HADOOP_VERSIONS="3.2.1 3.3.6" runs the scenarios on other versions. They mostly wait, so several run at once.
test: lint
	cargo test $(NO_SDK) --workspace --no-fail-fast -- --test-threads 4

# Needs root, and Debian's debootstrap, iproute2 and qemu-user.
test-system: dist
	mkdir -p "$(UNPACKED)"
	tar -C "$(UNPACKED)" --strip-components=1 -xzf "dist/emr-labeler-$$(uname -m).tar.gz"
	TESTBED_BINARY="$(UNPACKED)/emr-labeler" cargo test $(NO_SDK) --test system \
		--config "target.'cfg(unix)'.runner='tests/system/isolate'" -- --test-threads 4

dist:
	bootstrap/package.sh

demo:
	cargo test $(NO_SDK) --test demo

bench:
	cargo bench --locked --bench bench -- $(PARTS)

# Rewrites the generated files, and fails unless each of DOC_TESTS ran.
docs:
	UPDATE_DOCS=1 cargo test $(NO_SDK) --lib --test scenarios -- --exact $(DOC_TESTS) \
		| awk '{ print } / \.\.\. ok$$/ { passed++ } END { exit passed != $(words $(DOC_TESTS)) }'
