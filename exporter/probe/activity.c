#include "bpf/activity.h"

#include "exporter/base/text.h"
#include "exporter/model/syscall_names.h"
#include "exporter/probe/address.h"
#include "exporter/probe/probe.h"
#include "exporter/probe/user_memory.h"

#include "bpf/activity.skel.h"

_Static_assert(TOTAL_ACT_DELETED_EXEC - TOTAL_ACT_ROOT == ACT_DELETED_EXEC, "a total for each act");

#define NUMBER_CALL(name) config->calls[syscall_number(#name)] = CALL_##name;

static void number_calls(struct activity_config *config)
{
    ACT_CALLS(NUMBER_CALL)
    for (const char *const *name = (const char *[]){"setuid", "setreuid", "setresuid", NULL}; *name;
         name++)
        config->calls[syscall_number(*name)] = CALL_SETS_USER;
}

/* A kernel that lacks a call, such as one without modules, has no such act. */
static int open_activity(struct probe *probe, const struct btf *btf)
{
    struct activity_bpf *skeleton = LOADER_OPEN(&probe->loader, activity);
    struct bpf_program *program;

    if (!skeleton)
        return -ENOMEM;
    struct activity_config *config = &skeleton->rodata->activity_config;
    config->reads_user_memory = !user_memory_why_not();
    config->hooks_functions = kernel_hooks_function(btf, "commit_creds");
    number_calls(config);
    bpf_program__set_autoload(skeleton->progs.rp_any_call, !config->hooks_functions);
    bpf_object__for_each_program (program, skeleton->obj)
        if (bpf_program__expected_attach_type(program) != BPF_TRACE_RAW_TP)
            bpf_program__set_autoload(
                program,
                config->hooks_functions &&
                    kernel_has(btf, strchr(bpf_program__section_name(program), '/') + 1, NULL));
    return 0;
}

static const char *act_name(uint32_t kind)
{
    return quantities[TOTAL_ACT_ROOT + kind % ACTS].name;
}

static void on_tally(struct probe *probe, const struct tally_key *key, const struct tally *growth,
                     struct measures *measures)
{
    (void)probe;
    measures->totals[TOTAL_ACTIVITY_DROPPED] += growth->values[ACTIVITY_DROPPED];
    if (key->kind < ACTS)
        measures->totals[TOTAL_ACT_ROOT + key->kind] += growth->values[ACTIVITY_COUNT];
}

static void on_party(struct probe *probe, const struct party_key *key,
                     const struct party_total *party, struct measures *measures)
{
    uint16_t kind = key->other[0], port = key->other[0] >> ACTIVITY_PORT_SHIFT;
    enum breakdown_kind table = kind < ACTS ? BREAKDOWN_ACTS : BREAKDOWN_PROGRAMS;
    char text[128], address[INET6_ADDRSTRLEN];

    if (kind == ACTIVITY_LISTENER) {
        table = BREAKDOWN_PORTS;
        snprintf(text, sizeof(text), "%u", port);
    } else if (kind == ACTIVITY_PEER) {
        const char *name = peer_names_find(probe->peer_names, key->cgroup, party->label);

        table = name[0] ? BREAKDOWN_REACHED_NAMES : BREAKDOWN_REACHED_ADDRESSES;
        name = name[0] ? name : address_text(party->label, address);
        snprintf(text, sizeof(text), strchr(name, ':') ? "[%.110s]:%u" : "%.110s:%u", name, port);
    } else {
        snprintf(text, sizeof(text), "%s%s%.*s", kind < ACTS ? act_name(kind) : "",
                 kind < ACTS ? " " : "", PARTY_LABEL_SIZE, party->label);
    }
    measures_add_row(measures, table, text, NULL, (uint64_t[ROW_COLUMNS]){party->amount});
}

static void on_event(struct probe *probe, const void *record, struct probe_event *event,
                     struct measures *measures)
{
    const struct act_event *act = record;

    (void)probe;
    event->name = quantities[TOTAL_ACT_ROOT + act->kind % ACTS].key;
    probe_event_set_string(event, "process.executable.name", act->program);
    probe_event_set_int(event, "process.pid", act->pid);
    if (act->path[0])
        probe_event_set_string(event, "file.path", act->path);
    measures_add_event(measures, event);
}

const struct probe_type activity_probe = {
    .needs = (const struct kernel_need[]){{"sock_cgroup_data", "cgroup", FIX_NEWER_KERNEL}, {0}},
    .ring_size = 64 * 1024,
    .tallies_per_cgroup = 1.5F,
    .parties_per_cgroup = 2,
    .event_size = sizeof(struct act_event),
    .open = open_activity,
    .on_tally = on_tally,
    .on_event = on_event,
    .on_party = on_party,
};
