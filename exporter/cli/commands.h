#pragma once

#include "exporter/base/exit.h"
#include "exporter/config/settings.h"

command_main command_send, command_check, command_runs, command_report, command_publish;
