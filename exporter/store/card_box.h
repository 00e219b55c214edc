/* The cards that a server has read. Each is used only while its file is unchanged. */
#pragma once

#include "exporter/store/card.h"

struct card_box;

struct card_box *card_box_new(void);
void card_box_free(struct card_box *box);

/* One thread at a time goes through the stores. At its end, the cards that it did not ask for go.
 */
void card_box_begin(struct card_box *box);
void card_box_end(struct card_box *box);
/* As store_card_read(). The text lasts until the end. */
bool card_box_get(struct card_box *box, int dir_fd, const char *name, struct store_card *ret_card);
