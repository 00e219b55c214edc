# The chart on real nodes: one QEMU guest for each cgroup driver.
.PHONY: test-cluster

JOB_IMAGE := $(BUILD)/cluster/job-image.tar

$(JOB_IMAGE): $(BUILD)/obj/tests/cluster/job.o deploy/image-archive.sh
	@mkdir -p $(@D)/job-root
	$(CC) -static -s -o $(@D)/job-root/job $< -pthread
	deploy/image-archive.sh $(@D)/job-root test $@ --config.entrypoint /job >/dev/null

test-cluster: test-deps image
	@deploy/install-packages.sh tests/vm/packages.txt
	@$(MAKE) $(QUIET) $(JOB_IMAGE)
	tests/e2e/fetch-backends.sh $(BUILD)/backends
	$(PYTEST) tests/cluster $(PYTEST_FLAGS)
