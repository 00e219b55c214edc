/* OTEL_EXPORTER_OTLP_*: where one signal goes, and how. */
#pragma once

#include "exporter/otlp/env.h"

/* Leaves `target` alone when the signal has no endpoint. */
int env_load_target(struct arena *arena, enum otlp_signal signal, struct otlp_target *target,
                    struct error *error);
