// Include it before Highway.
#ifndef SERVER_ENGINE_KERNELS_SIMD_TARGETS_H_
#define SERVER_ENGINE_KERNELS_SIMD_TARGETS_H_

// On x86, only the baseline, AVX2 and AVX-512 are worth their build time.
#define HWY_DISABLED_TARGETS                                           \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | \
   HWY_AVX10_2)

#endif  // SERVER_ENGINE_KERNELS_SIMD_TARGETS_H_
