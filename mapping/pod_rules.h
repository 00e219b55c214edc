/* What a user has chosen about how pods are read. All of it may be NULL, for the defaults. */
#pragma once

struct pod_rules {
    const struct platform_rules *platforms;
    const struct label_keys *labels;
    /* Both end with NULL. */
    const char *const *namespaces;  /* where pods can be runs */
    const char *const *kept_labels; /* at most POD_MAX_KEPT_LABELS keys */
};
