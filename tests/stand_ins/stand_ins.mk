# Libraries that stand in for NVIDIA's. Its real header comes from its own package, in the venv.
STAND_INS := $(BUILD)/obj/tests/stand_ins
NVML_INCLUDE = $(addprefix -isystem ,$(wildcard $(VENV)/lib/*/site-packages/nvidia/*/include))
BUILD_STAND_IN = $(CC) $(CFLAGS) -std=gnu11 $(CPPFLAGS) $(WARNINGS) -shared -fPIC -o $@ $<

$(STAND_INS)/libcuda.so.1: tests/stand_ins/cuda.c
	@mkdir -p $(@D)
	$(BUILD_STAND_IN)

$(STAND_INS)/libnvidia-ml.so.1: tests/stand_ins/nvml.c exporter/probe/nvml.h $(VENV)/ready
	@mkdir -p $(@D)
	$(BUILD_STAND_IN) $(NVML_INCLUDE)

tidy/tests/stand_ins/nvml.c: CPPFLAGS += $(NVML_INCLUDE)
$(WORKLOADS): | $(STAND_INS)/libcuda.so.1 $(STAND_INS)/libnvidia-ml.so.1
