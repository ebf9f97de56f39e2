#pragma once

#define HPCMD_VERSION "0.2.0"
#define HPCMD_SONAME "libhpcmd.so.0"
