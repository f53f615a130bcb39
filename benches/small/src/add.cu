__global__ void add(float *x) { x[threadIdx.x] += 1; }

bool has_add() { return (void *)add; }
