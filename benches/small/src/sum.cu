__global__ void sum(float *x) { atomicAdd(x, x[threadIdx.x + 1]); }

bool has_sum() { return (void *)sum; }
