# Tests, linters and the demo. Each public target installs what it needs first.
.PHONY: check test test-programs test-e2e test-vm test-vm-quick test-vm-more test-deps lint format demo

JOBS := -j$(shell nproc)
VENV := $(BUILD)/venv
export RUNPROBE_BUILD := $(abspath $(BUILD))
QUIET := --no-print-directory -s $(JOBS)
PYTEST = $(VENV)/bin/python -B -m pytest -c tests/pytest.ini
# Most tests wait more than they compute.
AT_ONCE := -n $(shell echo $$((2 * $$(nproc)))) --maxprocesses 8 --dist loadfile
# Runs the tests in $1: many at once, and then those marked `alone`. Status 5 is that none was picked.
run_tests = $(PYTEST) $(AT_ONCE) -m 'not alone' $1 $(PYTEST_FLAGS); first=$$?; \
	$(PYTEST) -m alone $1 $(PYTEST_FLAGS); case $$first$$? in 00 | 05 | 50) ;; *) exit 1 ;; esac
SANITIZE := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all

$(eval $(call flavour,$(BUILD)/san,$$(CC) $(SANITIZE)))
$(eval $(call flavour,$(BUILD)/fuzz,$$(CLANG) $(SANITIZE) -fsanitize=fuzzer-no-link))

# tests/unit/LAYER/test_*.c are cmocka programs; drive_*.c are run by the Python tests beside them.
UNIT_PROGRAMS := $(patsubst %.c,$(BUILD)/san/%,$(wildcard tests/unit/*/*.c))
# tests/fuzz/LAYER/*.c are libFuzzer targets.
FUZZ_PROGRAMS := $(patsubst %.c,$(BUILD)/fuzz/%,$(wildcard tests/fuzz/*/*.c))
WORKLOADS := $(patsubst %.c,$(BUILD)/obj/%,$(wildcard tests/workloads/*.c))
# What is recorded is checked by reading it back.
layer_of = $(patsubst record,record report,$(notdir $(patsubst %/,%,$(dir $1))))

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
	@$(MAKE) $(QUIET) test-programs
	@$(call run_tests,tests/unit tests/fuzz tests/kernel)

test-e2e: test-deps
	@deploy/install-packages.sh tests/e2e/packages.txt tests/demo/packages.txt
	@$(MAKE) $(QUIET) all $(WORKLOADS)
	tests/e2e/fetch-backends.sh $(BUILD)/backends
	@$(call run_tests,tests/e2e)

GUEST_KERNELS := 6.1 6.12

test-vm: test-deps
	@deploy/install-packages.sh tests/vm/packages.txt
	@$(MAKE) $(QUIET) all $(WORKLOADS)
	@for kernel in $(GUEST_KERNELS); do tests/vm/run.py --kernel $$kernel --print-root >/dev/null || exit; done
	@$(MAKE) $(QUIET) -k --output-sync $(addprefix guest/,$(GUEST_KERNELS))

# A guest keeps about one core busy, so they run side by side.
guest/%:
	@echo "Linux $*:" && tests/vm/run.py --kernel $* -- $(PYTEST) tests/kernel $(PYTEST_FLAGS)

test-vm-quick:
	@$(MAKE) --no-print-directory test-vm PYTEST_FLAGS="-m 'guest_only or each_kernel' $(PYTEST_FLAGS)"

# A kernel that is too old, and arm64. The arm64 guest's root is also the sysroot of its build.
test-vm-more: test-deps
	@deploy/install-packages.sh tests/vm/packages.txt tests/vm/packages-arm64.txt
	@$(MAKE) $(QUIET) all
	@root=$$(tests/vm/run.py --kernel 6.1-arm64 --print-root) && \
		PKG_CONFIG_SYSROOT_DIR=$$root PKG_CONFIG_LIBDIR=$$root/usr/lib/aarch64-linux-gnu/pkgconfig \
		$(MAKE) $(QUIET) BUILD=$(BUILD)/arm64 ARCH=aarch64 SYSROOT=$$root LDFLAGS=-fuse-ld=lld \
		CC="$(CLANG) --target=aarch64-linux-gnu --sysroot=$$root"
	@status=0; \
	tests/vm/run.py --kernel 5.10 -- $(PYTEST) tests/vm/test_old_kernel.py || status=1; \
	$(PYTEST) tests/vm/test_arm64.py || status=1; exit $$status

demo: deps
	@deploy/install-packages.sh tests/demo/packages.txt
	@$(MAKE) $(QUIET) all
	@exec /usr/bin/python3 -B tests/demo/run.py

C_FILES = $(shell find bpf deploy exporter mapping tests -name '*.[ch]')
SHELL_FILES = .ci/run $(addprefix deploy/deb/,postinst prerm postrm) \
	$(shell find deploy tests -name '*.sh')

comma := ,
space := $() $()
INCLUDES = $(foreach layer,$(LAYERS),$(layer)=$(subst $(space),$(comma),$(INCLUDES_$(layer))))
LINTED = $(C_FILES)

lint: test-deps
	@$(MAKE) $(QUIET) $(PROTO_SOURCES) $(SKELETONS) $(SYSCALL_LIST)
	@clang-format --dry-run --Werror $(C_FILES)
	@$(VENV)/bin/python -B tests/lint/includes.py $(INCLUDES)
	@$(MAKE) $(QUIET) -k all $(addprefix tidy/,$(filter %.c,$(LINTED)))
	shellcheck $(SHELL_FILES)
	$(VENV)/bin/ruff check deploy tests
	$(VENV)/bin/ruff format --check deploy tests

tidy/%:
	@tests/lint/tidy.sh $* $(if $(filter bpf/%,$*),$(BPF_FLAGS),-std=gnu11 $(CPPFLAGS))

# What is not committed, or else the last commit. A header stands for its .c file.
CHANGED = $(or $(shell git status --porcelain -uall | awk '{print $$NF}'),\
	$(shell git show --name-only --format=))

check: test-deps
	@$(MAKE) --no-print-directory -s lint LINTED='$(filter $(CHANGED:.h=.c),$(C_FILES))'
	@$(MAKE) $(QUIET) all $(UNIT_PROGRAMS) $(WORKLOADS)
	$(PYTEST) -q $(AT_ONCE) tests/unit --ignore tests/unit/test_races.py
	$(PYTEST) -q tests/kernel/test_smoke.py

format: test-deps
	clang-format -i $(C_FILES)
	$(VENV)/bin/ruff format deploy tests

include $(wildcard tests/*/*.mk)
