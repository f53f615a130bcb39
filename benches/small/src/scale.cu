__global__ void scale(float *x) { x[threadIdx.x] *= 2; }

bool has_scale() { return (void *)scale; }
