/* What ML platforms write on their pods, as one table that the config file can change. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { RULE_MAX_CHOICES = 8, RULE_MAX_CLASSES = 2 };

/* A source is the key of a label or an annotation, or one of these. */
#define OWNER_PREFIX "ownerReference."
#define OWNER_UID OWNER_PREFIX "uid"
#define OWNER_NAME OWNER_PREFIX "name"
#define OWNER_KIND OWNER_PREFIX "kind"

#define SLURM_PLATFORM "slurm"

/* Ends with NULL. */
typedef const char *rule_choices[RULE_MAX_CHOICES + 1];

struct platform_rule {
    const char *platform;
    /* Conditions, SOURCE or SOURCE=VALUE, of which one must hold. No `match` asks for an id. */
    rule_choices match;
    rule_choices ignore; /* the platform's own pods, which no later row may claim */
    rule_choices apart;  /* pods that do not move in step with the run's others */
    /* Sources, of which the first that has a value counts. */
    rule_choices id, name, project, owner, kind, role, index, replicas;
    const char *workload_class; /* NULL for training */
    bool off;

    /* Only built-in rows have the rest. */
    bool id_is_uuid;
    const char *helper_variable; /* a pod that has it only waits for a run that is elsewhere */
    const char *no_name;         /* what the platform writes for a run without a name */
    struct {
        const char *kind, *workload_class;
    } classes[RULE_MAX_CLASSES];
    /* Where a role has several groups that each count from 0, the group joins the role's name. */
    const char *group, *group_count;
};

/* The first row that applies and has an id gives the run; the first with a role gives that. */
struct platform_rules {
    const struct platform_rule *rows;
    size_t count;
};

/* A user's rows go after the first, which is Polyaxon's. */
extern const struct platform_rules built_in_platforms;

/* NULL if there is no such row. `rules` may be NULL, for the built-in ones. */
const struct platform_rule *platform_rules_find(const struct platform_rules *rules,
                                                const char *platform);
