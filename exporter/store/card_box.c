#include "exporter/store/card_box.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <uthash.h>

struct kept_card {
    ino_t inode; /* the stamp tells apart those of two file systems */
    uint64_t stamp, round;
    struct store_card card;
    UT_hash_handle hh;
    char text[];
};

struct card_box {
    pthread_mutex_t lock;
    struct kept_card *cards;
    uint64_t round;
};

struct card_box *card_box_new(void)
{
    struct card_box *box = calloc(1, sizeof(*box));

    if (box)
        pthread_mutex_init(&box->lock, NULL);
    return box;
}

void card_box_free(struct card_box *box)
{
    if (box) {
        card_box_begin(box);
        card_box_end(box);
    }
    free(box);
}

void card_box_begin(struct card_box *box)
{
    pthread_mutex_lock(&box->lock);
    box->round++;
}

static void drop(struct card_box *box, struct kept_card *kept)
{
    HASH_DEL(box->cards, kept); /* NOLINT(clang-analyzer-unix.Malloc): it misreads the macro */
    free(kept);
}

void card_box_end(struct card_box *box)
{
    struct kept_card *kept, *next;

    HASH_ITER (hh, box->cards, kept, next)
        if (kept->round != box->round)
            drop(box, kept);
    pthread_mutex_unlock(&box->lock);
}

/* In one block with its text, since a store can have 50,000. */
static struct kept_card *copy_of(struct store_card card)
{
    const char **texts[] = {&card.first.id,        &card.first.name,    &card.first.project,
                            &card.first.namespace, &card.first.cluster, &card.last.id,
                            &card.last.name,       &card.last.project,  &card.last.namespace,
                            &card.last.cluster};
    size_t size = 0;

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        size += strlen(*texts[i]) + 1;
    struct kept_card *kept = calloc(1, sizeof(*kept) + size);
    if (!kept)
        return NULL;
    char *room = kept->text;
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        const char *text = TAKE_OR(*texts[i], room);

        room = stpcpy(room, text) + 1;
    }
    kept->card = card;
    return kept;
}

bool card_box_get(struct card_box *box, int dir_fd, const char *name, struct store_card *ret_card)
{
    struct kept_card *kept = NULL;
    AUTO_ARENA arena = {0};
    struct stat status;

    if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    HASH_FIND(hh, box->cards, &status.st_ino, sizeof(ino_t), kept);
    if (kept && kept->stamp != store_stamp_of(&status))
        drop(box, TAKE(kept));
    if (!kept) {
        if (!store_card_read(dir_fd, name, NULL, &arena, ret_card))
            return false;
        /* A card that says nothing costs only a read of its run. */
        kept = ret_card->is_legible && !arena.failed ? copy_of(*ret_card) : NULL;
        *ret_card = (struct store_card){.start_ns = ret_card->start_ns};
        if (!kept)
            return true;
        kept->inode = status.st_ino;
        kept->stamp = store_stamp_of(&status);
        HASH_ADD(hh, box->cards, inode, sizeof(ino_t), kept);
        if (!kept->hh.tbl) {
            free(kept);
            return true;
        }
    }
    kept->round = box->round;
    *ret_card = kept->card;
    return true;
}
