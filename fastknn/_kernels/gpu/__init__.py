"""Kernels for the GPU. Each is the work of one thread, in the vocabulary and with the distances of the CPU."""
