// Built several times, once for each way in which nvcc can pack a kernel.
extern "C" __attribute__((visibility("default"))) __global__ void negate(int* y) { *y = -*y; }
