#pragma once

#define HPCMD_VERSION "0.3.0"
#define HPCMD_SONAME "libhpcmd.so.0"
