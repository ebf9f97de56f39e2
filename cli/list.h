/* hpcmd -l */
#pragma once

#include "common/error.h"

bool list_listening(bool as_json, struct error *err);
