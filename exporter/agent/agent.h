#pragma once

#include "exporter/config/settings.h"

command_main command_agent;
