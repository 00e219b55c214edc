# The drivers that start threads, under ThreadSanitizer. test_races.py takes $(BUILD)/tsan for a
# build folder, and so needs them at the same paths within it.
TSAN := -O1 -g -fsanitize=thread
TSAN_DIR := $(BUILD)/tsan/san
TSAN_PROGRAMS := $(addprefix $(TSAN_DIR)/tests/unit/,export/drive_export mapping/drive_pod_watch)

$(eval $(call flavour,$(TSAN_DIR),$$(CC) $(TSAN)))
$(TSAN_PROGRAMS): %: %.o $$(call archives,$$(call layer_of,$$@),$(TSAN_DIR))
	$(CC) $(TSAN) -o $@ $^ $(LDLIBS)

test-programs: $(TSAN_PROGRAMS)
