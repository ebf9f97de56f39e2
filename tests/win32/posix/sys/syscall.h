/* Under Wine, the instruction reaches Linux. */
#pragma once

#define SYS_pause 34
#define SYS_epoll_wait 232
