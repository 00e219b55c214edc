$(BUILD)/obj/tests/kernel/stepped_clock.so: tests/kernel/stepped_clock.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -std=gnu11 $(CPPFLAGS) $(WARNINGS) -shared -fPIC -o $@ $<

test-programs: $(BUILD)/obj/tests/kernel/stepped_clock.so
