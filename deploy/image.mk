# The container image with its SBOM and checksums, and the plain manifests.
.PHONY: image manifests

IMAGE_ARCHIVE := $(BUILD)/runprobe-image.tar

image: deps
	@deploy/install-packages.sh deploy/image-packages.txt
	@$(MAKE) $(QUIET) $(IMAGE_ARCHIVE)
	@echo "$(IMAGE_ARCHIVE) $$(cat $(IMAGE_ARCHIVE:.tar=.digest))"

# The settings are those of the Dockerfile's last stage. dpkg's file changes with any library.
$(IMAGE_ARCHIVE): $(BUILD)/runprobe $(wildcard deploy/image* deploy/sbom.py /var/lib/dpkg/status)
	rm -rf $(BUILD)/image-root
	deploy/image-root.sh $< $(BUILD)/image-root
	deploy/image-archive.sh $(BUILD)/image-root $(VERSION) $@ --config.env PATH=/usr/bin \
		--config.user 65532:65532 --config.entrypoint runprobe >$(@:.tar=.digest)
	deploy/sbom.py $(VERSION) $(BUILD)/image-root/var/lib/dpkg/status.d/* >$(@:.tar=.cdx.json)
	cd $(@D) && sha256sum $(@F) $(@F:.tar=.cdx.json) >$(@F:.tar=.sha256)

manifests:
	@mkdir -p $(BUILD)
	deploy/kubernetes/render.sh >$(BUILD)/runprobe.yaml
	mv $(BUILD)/runprobe.yaml deploy/kubernetes/runprobe.yaml
