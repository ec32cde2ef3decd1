// A stand-in for NVIDIA's driver, with enough of it to open a card. MAJOR is its version of CUDA, and
// ARCHITECTURE the card's compute capability, as in 89.
#include <stdio.h>

enum { COMPUTE_CAPABILITY_MAJOR = 75, COMPUTE_CAPABILITY_MINOR = 76 };

static int context;

int cuInit(unsigned flags) { return 0; }

int cuDriverGetVersion(int* version) {
  *version = 1000 * MAJOR;
  return 0;
}

int cuDeviceGetCount(int* count) {
  *count = 1;
  return 0;
}

int cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return 0;
}

int cuDeviceGetName(char* name, int size, int device) {
  snprintf(name, size, "Stand-in GPU");
  return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  *value = attribute == COMPUTE_CAPABILITY_MAJOR   ? ARCHITECTURE / 10
           : attribute == COMPUTE_CAPABILITY_MINOR ? ARCHITECTURE % 10
                                                   : 0;
  return 0;
}

int cuDevicePrimaryCtxRetain(void** retained, int device) {
  *retained = &context;
  return 0;
}

int cuCtxGetCurrent(void** current) {
  *current = &context;
  return 0;
}
