#pragma once

#define HPCMD_VERSION "0.1.0"
#define HPCMD_SONAME "libhpcmd.so.0"
