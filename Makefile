# `make` builds build/runprobe. Tests, linters and the demo are in tests/targets.mk.
VERSION := 0.1.0
BUILD ?= build
PREFIX ?= /usr/local
CLANG ?= clang
PKG_CONFIG ?= pkg-config
BPFTOOL ?= $(or $(shell command -v bpftool),/usr/sbin/bpftool)
ARCH ?= $(shell uname -m)

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all install deps clean

# A layer may use only the layers in its list. Unit tests link nothing else, which enforces it.
LAYERS := cli balance report probe otlp model mapping base
USES_base := base
USES_mapping := mapping base
USES_model := model base
USES_otlp := otlp model base
USES_probe := probe model base
USES_report := report otlp model base
USES_balance := balance model base
USES_cli := $(LAYERS)

PROTOS := $(wildcard proto/*.proto)
PROTO_SOURCES := $(PROTOS:proto/%.proto=$(BUILD)/gen/proto/%.pb-c.c)
SKELETONS := $(patsubst bpf/%.bpf.c,$(BUILD)/gen/bpf/%.skel.h,$(wildcard bpf/*.bpf.c))
sources = $(if $(filter mapping,$1),$(wildcard mapping/*.c),\
	$(filter-out %/main.c,$(wildcard exporter/$1/*.c)))
objects = $(patsubst %.c,$2/%.o,$(call sources,$1)) \
	$(if $(filter otlp,$1),$(PROTOS:proto/%.proto=$2/proto/%.pb-c.o))
archives = $(foreach layer,$(USES_$1),$2/lib$(layer).a)

PACKAGES := libbpf libelf libprotobuf-c libcurl jansson yaml-0.1 libmicrohttpd libevent_core \
	libcrypto zlib
# gRPC is loaded at run time, as libgrpc.so.MAJOR.
GRPC_SONAME = $(basename $(basename $(notdir $(realpath \
	$(shell $(CC) -print-file-name=libgrpc.so 2>/dev/null)))))
CPPFLAGS += -I. -isystem $(BUILD)/gen -D_GNU_SOURCE -DHASH_NONFATAL_OOM=1 \
	-DRUNPROBE_VERSION='"$(VERSION)"' -DGRPC_SONAME='"$(GRPC_SONAME)"'
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
LDFLAGS ?= -Wl,-z,relro,-z,now
LDLIBS = -Wl,--as-needed $(shell $(PKG_CONFIG) --libs $(PACKAGES)) -ldl -lm -pthread

BPF_ARCH := $(if $(filter aarch64,$(ARCH)),arm64,x86)
BPF_FLAGS = -target bpf -mcpu=v3 -O2 -g -Wall -Wextra -Werror -Wno-unused-parameter -I. \
	-D__TARGET_ARCH_$(BPF_ARCH) -idirafter $(SYSROOT)/usr/include/$(ARCH)-linux-gnu

all: $(BUILD)/runprobe

$(BUILD)/runprobe: $(BUILD)/obj/exporter/cli/main.o $(call archives,cli,$(BUILD)/obj)
	$(CC) $(LDFLAGS) -o $@ $^ $(LDLIBS)

# One set of objects and archives: $1 is its folder, $2 its compiler and flags.
define flavour
$1/%.o: %.c
	@mkdir -p $$(@D)
	$2 -std=gnu11 $$(CPPFLAGS) $$(WARNINGS) -MD -MP -c -o $$@ $$<
$1/proto/%.o: $(BUILD)/gen/proto/%.c | $(PROTO_SOURCES)
	@mkdir -p $$(@D)
	$2 $$(CPPFLAGS) -c -o $$@ $$<
$(foreach layer,$(LAYERS),$(eval $1/lib$(layer).a: $(call objects,$(layer),$1)))
$1/lib%.a:
	@rm -f $$@
	$$(AR) rcs $$@ $$^
$(call objects,otlp,$1): | $(PROTO_SOURCES)
$(call objects,probe,$1): | $(SKELETONS)
$1/exporter/report/html_page.o: exporter/report/html.css
-include $(shell find $1 -name '*.d' 2>/dev/null)
endef
$(eval $(call flavour,$(BUILD)/obj,$$(CC) $$(CFLAGS)))

$(BUILD)/gen/proto/%.pb-c.c: proto/%.proto $(PROTOS)
	@mkdir -p $(@D)
	protoc-c --c_out=$(BUILD)/gen $<

# Linking through bpftool drops the DWARF and keeps the BTF.
$(BUILD)/gen/bpf/%.skel.h: bpf/%.bpf.c $(wildcard bpf/*.h)
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -c -o $(@D)/$*.full.o $<
	$(BPFTOOL) gen object $(@D)/$*.bpf.o $(@D)/$*.full.o
	$(BPFTOOL) gen skeleton $(@D)/$*.bpf.o name $*_bpf > $@

install: $(BUILD)/runprobe
	install -D -m 755 $< $(DESTDIR)$(PREFIX)/bin/runprobe

deps:
	@deploy/install-packages.sh deploy/build-packages.txt

clean:
	rm -rf $(BUILD)

include tests/targets.mk $(wildcard deploy/*.mk)
