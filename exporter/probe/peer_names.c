#include "exporter/probe/peer_names.h"

#include <ctype.h>
#include <resolv.h>
#include <uthash.h>

#include "bpf/dns.h"
#include "exporter/base/cleanup.h"
#include "exporter/base/text.h"

struct peer_key {
    uint8_t cgroup[sizeof(uint64_t)], address[16];
};

struct peer_name {
    struct peer_key key;
    char name[96];
    UT_hash_handle hh;
};

/* An IPv4 address is mapped into IPv6. */
static struct peer_key key_of(uint64_t cgroup, const void *address, size_t size)
{
    struct peer_key key = {.address = {[10] = 0xff, [11] = 0xff}};

    memcpy(key.cgroup, &cgroup, sizeof(cgroup));
    memcpy(key.address + sizeof(key.address) - size, address, size);
    return key;
}

static struct peer_name *find(const struct peer_names *names, const struct peer_key *key)
{
    struct peer_name *found = NULL;

    HASH_FIND(hh, names->names, key, sizeof(*key), found);
    return found;
}

static void put(struct peer_names *names, const struct peer_key *key, const char *name)
{
    struct peer_name *entry = find(names, key);

    entry = entry ?: HASH_COUNT(names->names) == MAX_PEER_NAMES ? names->names : NULL;
    if (entry)
        HASH_DEL(names->names, entry);
    else if (!(entry = calloc(1, sizeof(*entry))))
        return;
    entry->key = *key;
    TEXT_COPY(entry->name, name);
    HASH_ADD(hh, names->names, key, sizeof(*key), entry);
    if (!entry->hh.tbl)
        free(entry);
}

/* Not ns_initparse(), which refuses a message whose end is missing. */
void peer_names_add(struct peer_names *names, uint64_t cgroup, const uint8_t *reply, size_t size)
{
    const uint8_t *end = reply + size, *at = reply + NS_HFIXEDSZ;
    char name[NS_MAXDNAME];
    int length = size > NS_HFIXEDSZ ? dn_expand(reply, end, at, name, sizeof(name)) : -1;

    if (length < 0 || end - at < length + NS_QFIXEDSZ)
        return;
    for (char *letter = name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    at += length + NS_QFIXEDSZ;
    for (unsigned left = ns_get16(reply + 6); left > 0; left--) {
        if ((length = dn_skipname(at, end)) < 0 || end - at < length + NS_RRFIXEDSZ)
            return;
        unsigned type = ns_get16(at + length), data_size = ns_get16(at + length + 8);

        at += length + NS_RRFIXEDSZ;
        if (end - at < data_size)
            return;
        if ((type == ns_t_a && data_size == 4) || (type == ns_t_aaaa && data_size == 16)) {
            struct peer_key key = key_of(cgroup, at, data_size);

            put(names, &key, name);
        }
        at += data_size;
    }
}

const char *peer_names_find(const struct peer_names *names, uint64_t cgroup, const void *address)
{
    struct peer_key key = key_of(cgroup, address, sizeof(key.address));
    const struct peer_name *found = find(names, &key);

    return found ? found->name : "";
}

bool peer_names_is_server(const struct peer_names *names, uint64_t cgroup,
                          const struct endpoint *peer)
{
    uint64_t key = key_of_peer(cgroup, peer);

    return peer->port == NS_DEFAULTPORT ||
           (names->other_servers && names->other_servers[key % DNS_OTHER_SERVERS] == key);
}

void peer_names_done(struct peer_names *names)
{
    struct peer_name *name = names->names;

    HASH_CLEAR(hh, names->names);
    while (name)
        free(TAKE_OR(name, name->hh.next));
}
