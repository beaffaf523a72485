// Does a baseline JPEG's coded data hold exactly its blocks? One block of threads reads one file.
//
// Each thread starts at a guess in its own stretch of the data. Huffman codes fall back into step
// after a wrong start, so where a thread leaves its stretch is soon right. The next one then starts
// there, and so on until no start changes. Then all have read what a single reader would have.

#define THREADS 256  // As `driver.BLOCK`.
#define SHORTEST 64  // Bytes in a stretch. No symbol spans a whole one.

struct Table { int limit[17], offset[17]; const unsigned char* symbols; };
// The next bit, the block's number in its MCU, and the next coefficient.
struct Spot { int bit, block, coefficient; };
struct Count { int blocks, restarts, faults; };
struct Scan {
    const unsigned char* data;
    const unsigned char* tables[6];  // DC and AC, for each component.
    int start, end, luma, mcus, interval;
};

__device__ int pair(const unsigned char* at) { return at[0] << 8 | at[1]; }

// The host has seen that the frame is baseline, and that only its first component is not 1 x 1.
__device__ bool read_header(const unsigned char* data, int size, Scan& scan) {
    const unsigned char* defined[32] = {};
    scan.data = data, scan.end = size, scan.luma = scan.interval = 0;
    for (int at = 2; at + 4 <= size && data[at] == 0xFF;) {
        int marker = data[at + 1], length = pair(data + at + 2) - 2;
        const unsigned char *body = data + at + 4, *stop = body + length;
        if (length < 0 || (at += 4 + length) > size) return false;
        if (marker == 0xC0 && length == 15) {
            int across = body[7] >> 4, down = body[7] & 15;
            scan.luma = across * down;
            scan.mcus = ((pair(body + 3) - 1) / (8 * across) + 1)
                * ((pair(body + 1) - 1) / (8 * down) + 1);
        } else if (marker == 0xDD && length == 2) {
            scan.interval = pair(body);
        } else if (marker == 0xC4) {
            while (body < stop) {
                if (body + 17 > stop || body[0] & 0xEE) return false;
                int symbols = 0, unused = 1;
                for (int bits = 1; bits <= 16; ++bits) {
                    symbols += body[bits];
                    if ((unused = 2 * unused - body[bits]) < 1) return false;
                }
                if (symbols > 256 || body + 17 + symbols > stop) return false;
                defined[body[0]] = body, body += 17 + symbols;
            }
        } else if (marker == 0xDA) {
            if (length != 10 || !scan.luma) return false;
            for (int n = 0; n < 3; ++n) {
                int choice = body[2 + 2 * n];
                scan.tables[2 * n] = defined[choice >> 4];
                scan.tables[2 * n + 1] = defined[16 | choice & 15];
                if (body[1 + 2 * n] != n + 1 || !scan.tables[2 * n] || !scan.tables[2 * n + 1])
                    return false;
            }
            scan.start = at;
            return body[7] == 0 && body[8] == 63 && body[9] == 0;
        }
    }
    return false;
}

__device__ void read_table(const unsigned char* stored, Table& table) {
    table.symbols = stored + 17;
    for (int bits = 1, code = 0, count = 0; bits <= 16; ++bits, code *= 2) {
        table.offset[bits] = count - code;
        code += stored[bits], count += stored[bits];
        table.limit[bits] = code << 16 - bits;
    }
}

__device__ bool is_restart(int marker) { return (marker & 0xF8) == 0xD0; }

// Reads the symbols that start before byte `stop`. It goes on past faults, as a wrong start makes them.
__device__ Spot read_stretch(
    const Scan& scan, const Table* tables, Spot spot, int stop, Count& count
) {
    const unsigned char* data = scan.data;
    count = {0, 0, 0};
    while (spot.bit < 8 * stop) {
        // The next 40 bits or so, without the zero that follows each 0xFF, and up to any marker.
        unsigned long long window = 0;
        int at = spot.bit >> 3, held = 0, stuffed = 0;
        for (; held < 5 && (data[at] != 0xFF || data[at + 1] == 0); ++held) {
            window |= (unsigned long long) data[at] << 56 - 8 * held;
            stuffed |= (data[at] == 0xFF) << held;
            at += 1 + (data[at] == 0xFF);
        }
        int skipped = spot.bit & 7, left = 8 * held - skipped;
        int next = window << skipped >> 48;
        bool between = spot.block == 0 && spot.coefficient == 0;
        const Table& table = tables[2 * max(spot.block - scan.luma + 1, 0) + (spot.coefficient > 0)];
        int bits = 1;
        while (bits <= 16 && next >= table.limit[bits]) ++bits;
        int symbol = bits > 16 ? 0 : table.symbols[(next >> 16 - bits) + table.offset[bits]];
        int used = bits + (symbol & 15);
        if (used > left) {  // A marker, before which only the ones that fill a byte may stand.
            count.faults += !between || left > 7 || next >> 16 - left != (1 << left) - 1;
            if (at < scan.end) ++count.restarts;
            spot = {8 * (at + 2), 0, 0};
            continue;
        }
        count.faults += bits > 16 || symbol > (spot.coefficient ? 0xFA : 11);
        int whole = skipped + used >> 3;
        spot.bit += used + 8 * __popc(stuffed & (1 << whole) - 1);
        if (spot.coefficient == 0) spot.coefficient = 1;
        else if (symbol & 15 || symbol == 0xF0) spot.coefficient += (symbol >> 4) + 1;
        else spot.coefficient = 64;
        if (spot.coefficient >= 64) {
            count.faults += spot.coefficient > 64, ++count.blocks;
            spot.coefficient = 0, spot.block = (spot.block + 1) % (scan.luma + 2);
        }
    }
    return spot;
}

// File n lies from `bounds[n]` to `bounds[n + 1]`. `whole[n]` becomes 1 if it is sound.
extern "C" __global__ void check_scans(
    const unsigned char* files, const Int* bounds, unsigned char* whole
) {
    __shared__ Scan scan;
    __shared__ Table tables[6];
    __shared__ Spot exits[THREADS];
    __shared__ Count total;
    __shared__ bool readable;
    const unsigned char* data = files + bounds[blockIdx.x];
    int size = bounds[blockIdx.x + 1] - bounds[blockIdx.x], me = threadIdx.x;
    if (me == 0) {
        whole[blockIdx.x] = 0, total = {0, 0, 0};
        readable = read_header(data, size, scan);
    }
    __syncthreads();
    if (!readable) return;
    if (me < 6) read_table(scan.tables[me], tables[me]);
    for (int at = scan.start + me; at + 1 < size; at += THREADS)
        if (data[at] == 0xFF && data[at + 1] && !is_restart(data[at + 1])) {
            atomicMin(&scan.end, at);
            break;
        }
    __syncthreads();
    if (scan.end == size || data[scan.end + 1] != 0xD9) return;

    int length = max((scan.end - scan.start) / THREADS + 1, SHORTEST);
    int first = scan.start + me * length, stop = min(first + length, scan.end + 1);
    bool has_work = first <= scan.end, stale = has_work;
    Spot entry = {8 * first, 0, 0};
    Count count = {0, 0, 0};
    do {
        if (stale) exits[me] = read_stretch(scan, tables, entry, stop, count);
        __syncthreads();
        Spot before = has_work && me ? exits[me - 1] : entry;
        stale = before.bit != entry.bit || before.block != entry.block
            || before.coefficient != entry.coefficient;
        entry = before;
    } while (__syncthreads_or(stale));
    atomicAdd(&total.blocks, count.blocks);
    atomicAdd(&total.restarts, count.restarts);
    atomicAdd(&total.faults, count.faults);
    __syncthreads();
    if (me == 0)
        whole[blockIdx.x] = !total.faults && total.blocks == scan.mcus * (scan.luma + 2)
            && total.restarts == (scan.interval ? (scan.mcus - 1) / scan.interval : 0);
}
