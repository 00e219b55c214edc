#pragma once

#include "exporter/config/settings.h"

command_main command_exec;
/* What `exec` starts beside the job, as root. */
int command_exec_recorder(const char *link_name);
