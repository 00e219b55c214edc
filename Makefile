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

# What each folder's files may include, beside their own folder and base. `make lint` checks it, and
# a unit test links no more than follows from it. A name with a slash is one header.
LAYERS := cli exec balancer web agent reader config balance render report remote export store \
	otlp record probe frames rules model mapping net base
INCLUDES_mapping := net
INCLUDES_model := syscall_list.h bpf/rank_variables.h mapping/identity.h mapping/limits.h
INCLUDES_rules := model
INCLUDES_frames := bpf model
INCLUDES_probe := bpf frames model
INCLUDES_record := model rules
INCLUDES_otlp := proto model
INCLUDES_store := otlp model
INCLUDES_export := store otlp net model
INCLUDES_remote := otlp net model
INCLUDES_report := rules store remote otlp model
INCLUDES_render := report model proto
INCLUDES_balance := mapping model
INCLUDES_config := balance mapping model
INCLUDES_reader := config report remote store mapping model
INCLUDES_agent := config probe record export store otlp mapping net model
INCLUDES_web := config reader render report mapping net model
INCLUDES_balancer := agent config balance probe otlp mapping model
INCLUDES_exec := agent config render report probe mapping model
INCLUDES_cli := $(filter-out cli,$(LAYERS))

PROTOS := $(sort $(wildcard proto/*.proto))
PROTO_SOURCES := $(PROTOS:proto/%.proto=$(BUILD)/gen/proto/%.pb-c.c)
SKELETONS := $(patsubst bpf/%.bpf.c,$(BUILD)/gen/bpf/%.skel.h,$(wildcard bpf/*.bpf.c))
SYSCALL_LIST := $(BUILD)/gen/syscall_list.h
# Sorted, since a wildcard's order follows the locale.
sources = $(sort $(if $(filter mapping,$1),$(wildcard mapping/*.c),\
	$(filter-out %/main.c,$(wildcard exporter/$1/*.c))))
objects = $(patsubst %.c,$2/%.o,$(call sources,$1)) \
	$(if $(filter otlp,$1),$(PROTOS:proto/%.proto=$2/proto/%.pb-c.o))
reach = $1 $(foreach layer,$(filter $(LAYERS),$(INCLUDES_$1)),$(call reach,$(layer)))
archives = $(patsubst %,$2/lib%.a,$(filter $(foreach layer,$1,$(call reach,$(layer))) base,$(LAYERS)))

PACKAGES := libbpf libelf libprotobuf-c libcurl jansson yaml-0.1 libmicrohttpd libevent_core \
	libcrypto zlib libcap libutf8proc
# gRPC is loaded at run time, as libgrpc.so.MAJOR.
GRPC_LIBRARY = $(shell $(CC) -print-file-name=libgrpc.so 2>/dev/null)
GRPC_SONAME = $(basename $(basename $(notdir $(realpath $(GRPC_LIBRARY)))))
CPPFLAGS += -I. -isystem $(BUILD)/gen -D_GNU_SOURCE -DHASH_NONFATAL_OOM=1 \
	-DRUNPROBE_VERSION='"$(VERSION)"' -DGRPC_SONAME='"$(GRPC_SONAME)"'
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
LDFLAGS ?= -Wl,-z,relro,-z,now
LDLIBS = -Wl,--as-needed $(shell $(PKG_CONFIG) --libs $(PACKAGES)) -ldl -lm -lresolv -pthread

# What is built holds neither where nor when. Compilers go by PWD, which may hold a link.
export PWD := $(CURDIR)
PATH_MAPS = '-ffile-prefix-map=$(CURDIR)=.' '-ffile-prefix-map=$(BUILD)/=build/'
SOURCE_DATE_EPOCH ?= 946684800

BPF_ARCH := $(if $(filter aarch64,$(ARCH)),arm64,x86)
BPF_FLAGS = -target bpf -mcpu=v3 -O2 -g -Wall -Wextra -Werror -Wno-unused-parameter -I. \
	-D__TARGET_ARCH_$(BPF_ARCH) -idirafter $(SYSROOT)/usr/include/$(ARCH)-linux-gnu

all: $(BUILD)/runprobe

$(BUILD)/runprobe: $(BUILD)/obj/exporter/cli/main.o $(call archives,cli,$(BUILD)/obj)
	$(CC) $(LDFLAGS) -o $@ $^ $(LDLIBS)

# One set of objects and archives: $1 is its folder, $2 its compiler and flags.
define flavour
$1/%.o: %.c | $(PROTO_SOURCES)
	@mkdir -p $$(@D)
	$2 -std=gnu11 $$(PATH_MAPS) $$(CPPFLAGS) $$(WARNINGS) -MD -MP -c -o $$@ $$<
$1/proto/%.o: $(BUILD)/gen/proto/%.c | $(PROTO_SOURCES)
	@mkdir -p $$(@D)
	$2 $$(PATH_MAPS) $$(CPPFLAGS) -c -o $$@ $$<
$(foreach layer,$(LAYERS),$(eval $1/lib$(layer).a: $(call objects,$(layer),$1)))
$1/lib%.a:
	@rm -f $$@
	$$(AR) rcs $$@ $$^
$(call objects,probe,$1): | $(SKELETONS)
$1/exporter/model/syscall_names.o: $(SYSCALL_LIST)
$1/exporter/render/html_page.o: exporter/render/html.css exporter/render/flame.js
-include $(shell find $1 -name '*.d' 2>/dev/null)
endef
$(eval $(call flavour,$(BUILD)/obj,$$(CC) $$(CFLAGS)))

$(BUILD)/gen/proto/%.pb-c.c: proto/%.proto $(PROTOS)
	@mkdir -p $(@D)
	protoc-c --c_out=$(BUILD)/gen $<

# arm64's header has two more names of that form, which are no calls.
$(SYSCALL_LIST):
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) -E -dM -include asm/unistd.h -x c /dev/null | LC_ALL=C sort | sed -n \
		'/__NR_\(syscalls\|arch_specific_syscall\) /d; s/^#define __NR_\([a-z0-9_]*\) .*/CALL(\1)/p' > $@

# Linking through bpftool drops the DWARF and keeps the BTF.
$(BUILD)/gen/bpf/%.skel.h: bpf/%.bpf.c $(wildcard bpf/*.h)
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) $(PATH_MAPS) -c -o $(@D)/$*.full.o $<
	$(BPFTOOL) gen object $(@D)/$*.bpf.o $(@D)/$*.full.o
	$(BPFTOOL) gen skeleton $(@D)/$*.bpf.o name $*_bpf > $@

install: $(BUILD)/runprobe
	install -D -m 755 $< $(DESTDIR)$(PREFIX)/bin/runprobe

deps:
	@deploy/install-packages.sh deploy/build-packages.txt

clean:
	rm -rf $(BUILD)

include tests/targets.mk $(wildcard deploy/*.mk)
