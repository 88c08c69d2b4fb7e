#include "kernels/cuda/block/kernel.cuh"

template struct spectrad::cuda::block::EntryPoints<float>;
