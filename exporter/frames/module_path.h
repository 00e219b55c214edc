/* Cuts a source file's path to what names its module, so that no home folder is exported. */
#pragma once

#include <stdbool.h>

/* A pointer into `path`: "torch/optim/sgd.py" for a library's file, "train.py" for the user's. */
const char *module_path(const char *path, bool *ret_in_library);
