# 64 pods for a week. Its store takes about 8 GB while it runs.
.PHONY: bench-long-run
LONG_RUN_PODS ?= 64
LONG_RUN_HOURS ?= 168
LONG_RUN_WINDOW_MINUTES ?= 1

$(BUILD)/obj/tests/bench/long_run: %: %.o $(call archives,report record,$(BUILD)/obj)
	$(CC) $(LDFLAGS) -o $@ $^ $(LDLIBS)

bench-long-run: $(BUILD)/obj/tests/bench/long_run $(BUILD)/runprobe
	@store=$$(mktemp -d $(BUILD)/long-run-XXXXXX) && trap 'rm -rf "$$store"' EXIT && \
		trap 'exit 1' INT TERM && $^ $$store $(LONG_RUN_PODS) $(LONG_RUN_HOURS) $(LONG_RUN_WINDOW_MINUTES)
