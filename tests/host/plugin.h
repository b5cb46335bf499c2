/* A plug-in that uses axnorm, for hosts that link neither it nor C++'s runtime. */
#ifndef AXNORM_TESTS_HOST_PLUGIN_H
#define AXNORM_TESTS_HOST_PLUGIN_H

#include "axnorm.h"

typedef struct Plugin {
  /* A layer norm of 512 x 768. It aborts if the call succeeds with a wrong result. */
  axn_status (*normalize)(int32_t threads);
  /* A call that cannot do without the heap. */
  axn_status (*allocate)(void);
  const char* (*last_error)(void);
} Plugin;

#endif /* AXNORM_TESTS_HOST_PLUGIN_H */
