// A stand-in for NVRTC. MAJOR is its version, and NEWEST the last architecture that it compiles for.
// Whatever it compiles, the CUBIN is two bytes: those two numbers.
#include <stddef.h>

int nvrtcVersion(int* major, int* minor) {
  *major = MAJOR;
  *minor = 0;
  return 0;
}

#if MAJOR >= 12
int nvrtcGetNumSupportedArchs(int* count) {
  *count = 2;
  return 0;
}

int nvrtcGetSupportedArchs(int* architectures) {
  architectures[0] = 75;
  architectures[1] = NEWEST;
  return 0;
}
#endif

int nvrtcCreateProgram(void** program, const char* source, const char* name, int headers,
                       const char* const* texts, const char* const* names) {
  *program = program;
  return 0;
}

int nvrtcCompileProgram(void* program, int count, const char* const* options) { return 0; }

int nvrtcGetCUBINSize(void* program, size_t* size) {
  *size = 2;
  return 0;
}

int nvrtcGetCUBIN(void* program, unsigned char* cubin) {
  cubin[0] = MAJOR;
  cubin[1] = NEWEST;
  return 0;
}

int nvrtcDestroyProgram(void** program) { return 0; }
