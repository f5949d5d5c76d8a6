#ifndef INSITU_SERVER_ENGINE_CUDA_HOST_DEVICE_H_
#define INSITU_SERVER_ENGINE_CUDA_HOST_DEVICE_H_

// Marks a function that nvcc compiles for both sides, and that a plain C++
// compiler accepts too.
#ifdef __CUDACC__
#define INSITU_HOST_DEVICE __host__ __device__
#else
#define INSITU_HOST_DEVICE
#endif

#endif  // INSITU_SERVER_ENGINE_CUDA_HOST_DEVICE_H_
