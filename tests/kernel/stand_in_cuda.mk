STAND_IN_CUDA := $(BUILD)/obj/tests/kernel/libcuda.so.1

$(STAND_IN_CUDA): tests/kernel/stand_in_cuda.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -std=gnu11 $(CPPFLAGS) $(WARNINGS) -shared -fPIC -o $@ $<

$(WORKLOADS): | $(STAND_IN_CUDA)
test-programs: $(STAND_IN_CUDA)
