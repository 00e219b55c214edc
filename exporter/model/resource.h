/* What `balance` shares out, by the names that its flags and spans use. */
#pragma once

/* Those before the CPU are held to a limit in bytes: a ration. */
enum resource { RESOURCE_IO, RESOURCE_MEMORY, RESOURCE_NETWORK, RESOURCE_CPU, RESOURCE_COUNT };
enum { RATIONS = RESOURCE_CPU };

static inline const char *resource_name(enum resource resource)
{
    return (const char *[]){"io", "memory", "network", "cpu"}[resource];
}

/* The attribute that says for how long a ration stood. */
static inline const char *ration_key(enum resource resource)
{
    return (const char *[]){"runprobe.balance.io_s", "runprobe.balance.memory_s",
                            "runprobe.balance.network_s"}[resource];
}
