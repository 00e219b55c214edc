#pragma once

#include "exporter/base/nearest.h"
