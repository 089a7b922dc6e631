// The learned quantiser, as `ClusteredScheme.search`. blockIdx.x is the layer.

struct Stage { int bits, first, size; };

__device__ float centre[LATENT];
#if ROTATED
__device__ float axes[LATENT][COORDINATES];
#endif
__device__ Stage stages[FIELDS];
__device__ float centroids[CENTROID_VALUES];  // each stage's (coordinate, centroid) in turn

extern "C" __global__ void __launch_bounds__(THREADS)
search(const Latents* groups, Result* results) {
  if (blockIdx.x >= request.layers) return;
  const Latent& latent = run_of(groups, blockIdx.x);
  if (!is_finite(latent, results[blockIdx.y])) return;
  __shared__ float left[COORDINATES];
  for (int c = threadIdx.x; c < COORDINATES; c += THREADS) {
#if ROTATED
    float sum = 0;
    for (int n = 0; n < LATENT; n++) sum += (latent[n] - centre[n]) * axes[n][c];
    left[c] = sum;
#else
    left[c] = latent[c] - centre[c];
#endif
  }
  int start = 0;
  for (int field = 0; field < FIELDS; field++) {
    const Stage stage = stages[field];
    const int count = 1 << stage.bits;
    __syncthreads();
    Key nearest = NO_CANDIDATE;
    for (int k = threadIdx.x; k < count; k += THREADS) {
      float distance = 0;
      for (int c = 0; c < stage.size; c++) {
        const float gap = left[stage.first + c] - centroids[start + c * count + k];
        distance += gap * gap;
      }
      nearest = Least()(nearest, cost_key(distance, k));
    }
    const int best = index_of(across_block<Least>(nearest));
    for (int c = threadIdx.x; c < stage.size; c += THREADS)
      left[stage.first + c] -= centroids[start + c * count + best];
    if (threadIdx.x == 0) results[blockIdx.y].fields[blockIdx.x][field] = best;
    start += stage.size * count;
  }
}
