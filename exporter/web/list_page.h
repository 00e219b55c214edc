/* The list of runs: its search, its pages, and the choice of two to compare. */
#pragma once

#include "exporter/web/exchange.h"

int page_answer_list(struct exchange *exchange);
