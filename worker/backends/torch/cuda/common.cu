// Each kernel's arguments are pointers and integers of 64 bits. This file comes before the others.

typedef long long Int;
// A row of `Images.places`.
struct Place { Int start, down, across, deep, width, height; };
struct Pair { Int x, y; };

__device__ Int thread_number() { return (Int) blockIdx.x * blockDim.x + threadIdx.x; }
__device__ int to_byte(int value) { return min(max(value, 0), 255); }
