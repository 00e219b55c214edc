#include "exporter/model/contacts.h"

#include <sys/param.h>

#include "exporter/base/text.h"
#include "exporter/model/sum.h"

enum { MAX_CONTACTS = 256 };

struct contact *contacts_find(const struct contacts *contacts, const char *peer)
{
    for (size_t i = 0; i < contacts->count; i++)
        if (strcmp(contacts->items[i].peer, peer) == 0)
            return &contacts->items[i];
    return NULL;
}

static void add_contact(struct arena *arena, struct contacts *contacts, const char *peer,
                        const struct span *span)
{
    struct contact *contact = contacts_find(contacts, peer);

    if (!contact && peer[0] && contacts->count < MAX_CONTACTS &&
        (contact = ARENA_APPEND(arena, contacts->items, contacts->count))) {
        *contact = (struct contact){.first_start_ns = UINT64_MAX};
        TEXT_COPY(contact->peer, peer);
    }
    if (!contact)
        return;
    if (span->start_ns < contact->first_start_ns) {
        contact->first_start_ns = span->start_ns;
        contact->first_end_ns = span->end_ns;
    }
    contact->end_ns = MAX(contact->end_ns, span->end_ns);
}

void contacts_add_span(struct arena *arena, struct contacts *contacts, const struct span *span)
{
    json_auto_t *peers = json_loads(attrs_string(&span->attrs, "runprobe.peers"), 0, NULL);
    json_auto_t *reached =
        json_loads(attrs_string(&span->attrs, "runprobe.activity.addresses"), 0, NULL);
    AUTO_SUM named = {0};

    breakdown_add_json(named.breakdowns, BREAKDOWN_PEERS, peers);
    breakdown_add_json(named.breakdowns, BREAKDOWN_PEERS, reached);
    wall_rows_add_attrs(&named.wall_rows, &span->attrs, true);
    for (size_t i = 0; i < named.breakdowns[BREAKDOWN_PEERS].count; i++)
        add_contact(arena, contacts, named.breakdowns[BREAKDOWN_PEERS].rows[i].name, span);
    for (size_t i = 0; i < named.wall_rows.count; i++)
        add_contact(arena, contacts, named.wall_rows.items[i].key.peer, span);
}
