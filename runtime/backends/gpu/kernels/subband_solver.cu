// Eigenvectors straight from a UE's planes, where no encoder gives the covariances.

__device__ Covariance subband_covariances[BATCH][SUBBANDS];

__device__ void solve_subband(const Planes* planes) {
  const int t = blockIdx.x;
  auto& sum = subband_covariances[blockIdx.y][t];
  for (int r = 0; r < request.rx; r++)
    covariance(planes[blockIdx.y * request.rx + r], edges[t], edges[t + 1], sum, r > 0);
  find_eigenvectors(sum);
}
