/* Goes before every file that is built for musl. It includes nothing, so that each file's own
 * feature macros still count.
 */
#pragma once

/* musl cannot dlopen() a library with initial-exec TLS. It sets up the other models for every
 * thread at that moment, so they never call malloc() later. */
#define tls_model(model) tls_model("local-dynamic")

/* The type is a mutex's first member. */
#define PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP                                                     \
    {                                                                                              \
        {                                                                                          \
            {                                                                                      \
                PTHREAD_MUTEX_RECURSIVE                                                            \
            }                                                                                      \
        }                                                                                          \
    }

/* musl declares this and lacks it. libunwind's saves the same registers. */
#define getcontext _Ux86_64_getcontext
