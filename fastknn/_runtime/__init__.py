"""Compilation, threads, memory and the CPU: what every kernel runs on."""
