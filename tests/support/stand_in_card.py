"""Runs the card's kernels on the CPU, and puts the CPU's decoders in the place of its engines."""

import ctypes
import re
import shutil
import subprocess

import av
import numpy as np
import pytest
import simplejpeg

from skerry.worker.backends.torch.cuda import driver
from skerry.worker.backends.torch.decoders import nvcuvid

# The threads of a block are coroutines, which take turns from one barrier to the next.
CUDA = """
#include <math.h>
#include <ucontext.h>
#define __device__
#define __global__
#define __shared__ static
#define __popc __builtin_popcount
#define __float2int_rn (int) rintf
template <class T> T min(T a, T b) { return a < b ? a : b; }
template <class T> T max(T a, T b) { return a < b ? b : a; }
void atomicAdd(int* at, int value) { *at += value; }
void atomicMin(int* at, int value) { *at = min(*at, value); }
struct { int x; } blockIdx, threadIdx, blockDim = {256};
ucontext_t scheduler, threads[256];
char stacks[256][16384];
bool ended[256];
int votes, verdict;
void (*kernel)();
void __syncthreads() { swapcontext(&threads[threadIdx.x], &scheduler); }
int __syncthreads_or(int vote) { votes |= vote; __syncthreads(); return verdict; }
void run_thread() { kernel(); ended[threadIdx.x] = true; }

void run_block() {
    for (int n = 0; n < 256; ++n) {
        getcontext(&threads[n]), ended[n] = false;
        threads[n].uc_stack = {stacks[n], 0, sizeof stacks[n]}, threads[n].uc_link = &scheduler;
        makecontext(&threads[n], run_thread, 0);
    }
    while (!ended[0]) {
        verdict = votes, votes = 0;
        for (threadIdx.x = 0; threadIdx.x < 256; ++threadIdx.x)
            if (!ended[threadIdx.x]) swapcontext(&scheduler, &threads[threadIdx.x]);
    }
}

void run(int blocks, bool has_barriers) {
    for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x)
        if (has_barriers) run_block();
        else for (threadIdx.x = 0; threadIdx.x < 256; ++threadIdx.x) kernel();
}
long long* given;
"""
LAUNCH = """
extern "C" void launch_{name}(int blocks, long long* arguments) {{
    given = arguments, kernel = [] {{ {name}({passed}); }};
    run(blocks, {has_barriers});
}}"""


def compile_kernels(folder):
    if not (compiler := shutil.which("g++")):
        pytest.skip("running the card's kernels on the CPU needs g++")
    source = driver.source()
    for name, declared, body in re.findall(r"__global__ void (\w+)\((.*?)\)(.*?)\n}", source, re.S):
        types = [parameter.rpartition(" ")[0] for parameter in declared.split(",")]
        passed = ", ".join(f"({kind}) given[{n}]" for n, kind in enumerate(types))
        source += LAUNCH.format(name=name, passed=passed, has_barriers=int("__sync" in body))
    options = ["-O1", "-w", "-ffp-contract=off", "-shared", "-fPIC", "-xc++", "-"]
    made = folder / "kernels.so"
    subprocess.run([compiler, *options, "-o", made], input=CUDA + source, text=True, check=True)
    library = ctypes.PyDLL(made)  # It keeps the GIL, so one kernel runs at a time.

    def launch(name, threads, arguments):
        numbers = [a if isinstance(a, int) else a.data_ptr() for a in arguments]
        blocks = -(-threads // driver.BLOCK)
        library[f"launch_{name}"](blocks, (ctypes.c_int64 * len(numbers))(*numbers))

    return launch


class Jpegs:
    """Like nvJPEG, it makes pixels of a damaged file and says nothing."""

    def decode(self, files, addresses, pitches):
        for file, address, pitch in zip(files, addresses, pitches, strict=True):
            pixels = simplejpeg.decode_jpeg(file, "BGR", strict=False)
            assert pitch == pixels.strides[0]
            ctypes.memmove(int(address), pixels.ctypes.data, pixels.size)


class Videos:
    """The driver's video library. It gets what that would: a bare stream, with no container."""

    def __init__(self):
        self.surfaces, self.sizes, self.mapped = {}, [], set()

    def cuvidCreateVideoParser(self, handle, options):
        self.options, self.count, handle._obj.value = options._obj, 0, 1
        self.codec = next(n for n, code in nvcuvid.CODECS.items() if code == self.options.codec)
        self.decoder = av.CodecContext.create(self.codec, "r")
        self.decoder.thread_count = 1

    def cuvidParseVideoData(self, handle, given):
        packet, address = None, ctypes.c_void_p.from_buffer(given._obj, nvcuvid.Packet.data.offset)
        if given._obj.size:
            packet = av.Packet(given._obj.size)
            packet.update(ctypes.string_at(address, packet.size))
            packet.pts = self.count = self.count + 1
        try:
            frames = self.decoder.decode(packet)
        except av.FFmpegError:
            return 999
        steps, on = [], self.options
        if packet:
            shown = (0, 0, self.decoder.width, self.decoder.height)
            found = nvcuvid.Format(on.codec, progressive=1, shown=shown, chroma=1)
            steps = [(on.on_format, found), (on.on_picture, nvcuvid.Picture(surface=self.count))]
        for frame in frames:
            self.surfaces[frame.pts] = frame
            steps.append((on.on_display, ctypes.c_int(frame.pts)))
        return 0 if all(call(None, ctypes.addressof(data)) for call, data in steps) else 999

    def cuvidCreateDecoder(self, handle, options):
        handle._obj.value = 1
        self.sizes.append(tuple(options._obj.output_size))

    def cuvidMapVideoFrame64(self, handle, surface, address, pitch, how):
        frame = self.surfaces[surface]
        assert not self.mapped
        luma, chroma = np.split(frame.to_ndarray().ravel(), [frame.width * frame.height])
        rows = np.concatenate([luma, chroma.reshape(2, -1).T.ravel()]).reshape(-1, frame.width)
        self.pixels = np.pad(rows, ((0, 0), (0, 64)))
        address._obj.value, pitch._obj.value = self.pixels.ctypes.data, frame.width + 64
        self.mapped.add(address._obj.value)

    def cuvidGetDecodeStatus(self, handle, surface, status):
        status._obj.status = nvcuvid.DECODED_WHOLE  # The real one says so of much that is not.

    def cuvidUnmapVideoFrame64(self, handle, address):
        self.mapped.remove(address.value)

    def succeed(self, *_):
        return 0

    cuvidDecodePicture = cuvidDestroyDecoder = cuvidDestroyVideoParser = succeed
