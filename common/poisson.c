#include "common/poisson.h"

double poisson_weight(uint64_t size, uint64_t interval)
{
    if (interval == 0 || size / 40 > interval) {
        return 1;
    }
    /* The chance is 1 - e^-x. It is found for a small x, and doubling x turns p into p(2 - p). */
    double x = ((double)size + 1) / (double)interval;
    int doublings = 0;
    for (; x > 1.0 / 64; doublings++) {
        x /= 2;
    }
    double chance = x * (1 - x / 2 * (1 - x / 3 * (1 - x / 4 * (1 - x / 5))));
    for (; doublings > 0; doublings--) {
        chance *= 2 - chance;
    }
    return 1 / chance;
}
