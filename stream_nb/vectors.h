/* Function attributes that Cython has no syntax for. The loops themselves are in Cython. */
#ifndef STREAM_NB_VECTORS_H
#define STREAM_NB_VECTORS_H

#include <stdint.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "stream_nb reads keys and Arrow buffers as little-endian"
#endif

/* One copy of a loop per instruction set. The loader picks one, so a wheel stays portable. */
#if defined(__x86_64__) && defined(__GLIBC__) && __GNUC__ >= 12 && !defined(__clang__)
#define VECTORISED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#define FUSED __attribute__((optimize("fp-contract=fast")))
#elif defined(__x86_64__) && defined(__GLIBC__) && (__GNUC__ >= 7 || __clang_major__ >= 15)
#define VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#define FUSED
#else
#define VECTORISED
#define FUSED
#endif

#if defined(__GNUC__)
#define INLINED __attribute__((always_inline))
#define PREFETCH(address) __builtin_prefetch(address)
#define PREFETCH_ONCE(address) __builtin_prefetch(address, 0, 0)
#else
#define INLINED
#define PREFETCH(address) ((void)0)
#define PREFETCH_ONCE(address) ((void)0)
#endif

#endif
