# Tests, linters and the demo. Each public target installs what it needs first.
.PHONY: test test-programs test-e2e test-vm test-deps lint format demo

JOBS := -j$(shell nproc)
VENV := $(BUILD)/venv
PYTEST = RUNPROBE_BUILD=$(abspath $(BUILD)) $(VENV)/bin/python -B -m pytest -c tests/pytest.ini
SANITIZE := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all

$(eval $(call flavour,$(BUILD)/san,$$(CC) $(SANITIZE)))
$(eval $(call flavour,$(BUILD)/fuzz,$$(CLANG) $(SANITIZE) -fsanitize=fuzzer-no-link))

# tests/unit/LAYER/test_*.c are cmocka programs; drive_*.c are run by the Python tests beside them.
UNIT_PROGRAMS := $(patsubst %.c,$(BUILD)/san/%,$(wildcard tests/unit/*/*.c))
# tests/fuzz/LAYER/*.c are libFuzzer targets.
FUZZ_PROGRAMS := $(patsubst %.c,$(BUILD)/fuzz/%,$(wildcard tests/fuzz/*/*.c))
WORKLOADS := $(patsubst %.c,$(BUILD)/obj/%,$(wildcard tests/workloads/*.c))
layer_of = $(notdir $(patsubst %/,%,$(dir $1)))

.SECONDEXPANSION:
$(UNIT_PROGRAMS): %: %.o $$(call archives,$$(call layer_of,$$@),$(BUILD)/san)
	$(CC) $(SANITIZE) -o $@ $^ -lcmocka $(LDLIBS)
$(FUZZ_PROGRAMS): %: %.o $$(call archives,$$(call layer_of,$$@),$(BUILD)/fuzz)
	$(CLANG) $(SANITIZE) -fsanitize=fuzzer -o $@ $^ $(LDLIBS)
$(WORKLOADS): %: %.o
	$(CC) -o $@ $^ -Wl,--as-needed -lfuse3 -pthread

test-programs: $(BUILD)/runprobe $(UNIT_PROGRAMS) $(FUZZ_PROGRAMS) $(WORKLOADS)

test-deps: deps
	@deploy/install-packages.sh tests/packages.txt
	@$(MAKE) --no-print-directory $(VENV)/ready

$(VENV)/ready: tests/requirements.txt
	/usr/bin/python3 -m venv --system-site-packages $(VENV)
	$(VENV)/bin/pip install --quiet -r $<
	@touch $@

test: test-deps
	@$(MAKE) --no-print-directory -s $(JOBS) test-programs
	$(PYTEST) tests/unit tests/fuzz tests/kernel $(PYTEST_FLAGS)

C_FILES = $(shell find bpf exporter mapping tests -name '*.[ch]')
SHELL_FILES = .ci/run $(shell find deploy tests -name '*.sh')

lint: test-deps
	@$(MAKE) --no-print-directory -s $(JOBS) $(PROTO_SOURCES) $(SKELETONS)
	clang-format --dry-run --Werror $(C_FILES)
	@$(MAKE) --no-print-directory -s -k $(JOBS) $(addprefix tidy/,$(filter %.c,$(C_FILES)))
	shellcheck $(SHELL_FILES)
	$(VENV)/bin/ruff check tests
	$(VENV)/bin/ruff format --check tests

tidy/%:
	@out=$$(clang-tidy --quiet $* -- \
		$(if $(filter bpf/%,$*),$(BPF_FLAGS),-std=gnu11 $(CPPFLAGS)) 2>&1) || { echo "$$out"; exit 1; }

format: test-deps
	clang-format -i $(C_FILES)
	$(VENV)/bin/ruff format tests
