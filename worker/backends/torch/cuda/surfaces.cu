// From a video decoder's NV12 to BGR, in the steps that FFmpeg takes on x86-64.
extern "C" __global__ void from_nv12(
    const unsigned char* surface, unsigned char* result, Int pitch, Int width, Int height,
    Int black, Int luma, Int blue_u, Int green_u, Int green_v, Int red_v
) {
    int pixel = thread_number(), row = pixel / (int) width, column = pixel % (int) width;
    if (row >= height) return;
    const unsigned char* chroma = surface + (height + row / 2) * pitch + column / 2 * 2;
    int y = (surface[row * pitch + column] - (int) black) * 8 * (int) luma >> 16;
    int u = (chroma[0] - 128) * 8, v = (chroma[1] - 128) * 8;
    result[3 * pixel] = to_byte(y + (u * (int) blue_u >> 16));
    result[3 * pixel + 1] = to_byte(y + (u * (int) green_u >> 16) + (v * (int) green_v >> 16));
    result[3 * pixel + 2] = to_byte(y + (v * (int) red_v >> 16));
}
