// The bytes of cv2.resize. `sampling.py` has the same in some forty passes.

struct Taps { Int first, second; float share; };

__device__ Taps taps(Int place, Int length, Int inner) {
    float position = (place + 0.5) * (1 / ((double) inner / length)) - 0.5;
    Int first = floorf(position);
    return {min(max(first, 0LL), length - 1), min(max(first + 1, 0LL), length - 1),
            position - first};
}

__device__ int weight(float share) { return __float2int_rn(share * 2048); }

extern "C" __global__ void bilinear(
    const unsigned char* store, const Place* places, const Pair* inner, const Pair* origin,
    unsigned char* result, Int count, Int height, Int width, Int channels
) {
    Int pixel = thread_number(), n = pixel / (width * height);
    if (n >= count) return;
    Place p = places[n];
    int within = pixel - n * width * height;
    Taps x = taps(within % (int) width - origin[n].x, p.width, inner[n].x);
    Taps y = taps(within / (int) width - origin[n].y, p.height, inner[n].y);
    if (x.first == x.second) x.share = 0;
    for (int channel = 0; channel < channels; ++channel) {
        int total = 2;
        for (int lower = 0; lower < 2; ++lower) {
            const unsigned char* row =
                store + p.start + channel * p.deep + (lower ? y.second : y.first) * p.down;
            int line = row[x.first * p.across] * weight(1 - x.share)
                + row[x.second * p.across] * weight(x.share);
            total += (line >> 4) * weight(lower ? y.share : 1 - y.share) >> 16;
        }
        result[pixel * channels + channel] = total >> 2;
    }
}

// The bytes of Pillow's resize. Its weights have 22 bits, and it rounds between the two axes.

#define PI 3.14159265358979323846
#define HALF (1 << 21)
enum Filter { BOX, BILINEAR, HAMMING, BICUBIC, LANCZOS };
struct Placement { Pair source, size, inner, corner; };

__device__ double sinc(double x) { return x == 0 ? 1 : sin(x * PI) / (x * PI); }

__device__ double filtered(Int filter, double signed_x) {
    double x = fabs(signed_x);
    switch (filter) {
        case BOX: return signed_x > -0.5 && signed_x <= 0.5;
        case BILINEAR: return x < 1 ? 1 - x : 0;
        case HAMMING: return x == 0 ? 1 : x < 1 ? sinc(x) * (0.54f + 0.46f * cos(x * PI)) : 0;
        case BICUBIC:
            return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? (((x - 5) * x + 8) * x - 4) / -2 : 0;
        default: return signed_x >= -3 && signed_x < 3 ? sinc(x) * sinc(x / 3) : 0;
    }
}

// An image's table has a column for each column of the result, and then one for each row. That
// holds the first source pixel, how many there are, and their weights.
extern "C" __global__ void filter_weights(
    const Placement* placements, int* tables, Int count, Int height, Int width, Int depth,
    Int filter, Int diameter
) {
    Int stride = width + height, n = thread_number() / stride, column = thread_number() % stride;
    if (n >= count) return;
    Placement p = placements[n];
    bool is_row = column >= width;
    Int length = is_row ? p.source.y : p.source.x, inner = is_row ? p.inner.y : p.inner.x;
    Int place = is_row ? column - width - p.corner.y : column - p.corner.x;
    double scale = (double) length / inner, stretch = scale < 1 ? 1 : scale;
    double centre = (place + 0.5) * scale, reach = diameter * stretch / 2, total = 0;
    Int first = max((Int) (centre - reach + 0.5), 0LL);
    Int taps = min((Int) (centre + reach + 0.5), length) - first;
    if (place < 0 || place >= inner) first = taps = 0;  // Padding, which comes out black.
    int* table = tables + n * depth * stride + column;
    table[0] = first, table[stride] = taps;
    for (Int tap = 0; tap < taps; ++tap)
        total += filtered(filter, (tap + first - centre + 0.5) * (1 / stretch));
    for (Int tap = 0; tap < taps; ++tap) {
        double share = filtered(filter, (tap + first - centre + 0.5) * (1 / stretch));
        if (total != 0) share /= total;
        table[(2 + tap) * stride] = (int) (share * (2 * HALF) + (share < 0 ? -0.5 : 0.5));
    }
}

// It takes 1 or 3 channels. Pillow scales across first, unless it `chooses` and the height shrinks
// by over twice as many pixels.
extern "C" __global__ void resample(
    const unsigned char* store, const Place* places, const Placement* placements, const int* tables,
    unsigned char* result, Int count, Int height, Int width, Int channels, Int depth, Int chooses
) {
    Int pixel = thread_number(), n = pixel / (width * height);
    if (n >= count) return;
    Place p = places[n];
    int within = pixel - n * width * height, stride = width + height;
    const int* across = tables + n * depth * stride + within % (int) width;
    const int* down = tables + n * depth * stride + width + within / (int) width;
    const unsigned char* start = store + p.start + across[0] * p.across + down[0] * p.down;
    Pair lost = {p.width - placements[n].inner.x, p.height - placements[n].inner.y};
    bool turned = chooses && lost.y > 0 && lost.y > 2 * lost.x;
    const int *first = turned ? down : across, *second = turned ? across : down;
    Int step = turned ? p.down : p.across, next = turned ? p.across : p.down;
    Int deep = channels == 3 ? p.deep : 0;
    int taps = first[stride], lines = second[stride], totals[3] = {HALF, HALF, HALF};
    for (int y = 0; y < lines; ++y, start += next) {
        int line[3] = {HALF, HALF, HALF};
        const unsigned char* at = start;
        for (int x = 0; x < taps; ++x, at += step) {
            int weight = first[(2 + x) * stride];
            for (int c = 0; c < 3; ++c) line[c] += at[c * deep] * weight;
        }
        for (int c = 0; c < 3; ++c) totals[c] += to_byte(line[c] >> 22) * second[(2 + y) * stride];
    }
    for (int c = 0; c < 3; ++c)
        if (c < channels) result[pixel * channels + c] = to_byte(totals[c] >> 22);
}
