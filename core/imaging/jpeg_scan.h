/* The header of an ordinary JPEG, and the way through its Huffman codes: what the walk and the crop decoder share. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { SOF0 = 0xC0, SOF1 = 0xC1, SOF2 = 0xC2, DHT = 0xC4, RST0 = 0xD0, SOI = 0xD8, EOI = 0xD9 };
enum { SOS = 0xDA, DQT = 0xDB, DRI = 0xDD, APP0 = 0xE0, APP1 = 0xE1, APP14 = 0xEE, APP15 = 0xEF, COM = 0xFE };
enum { DC, AC };
enum { LONGEST_CODE = 16, COEFFICIENTS = 64, MOST_COMPONENTS = 3, MOST_MCU_BLOCKS = 6, TABLE_SLOTS = 4 };

/* Wider tables cost more to build, for each file, than they save. */
#define WINDOW 11
/* A block is 64 codes of at most 31 bits, so the end of the data need only be tested between blocks. */
#define SLACK 320

/* A step is one or more codes: bits in the low byte, coefficients above. Steps add up. The two flags
 * count as more coefficients than a block has, so that one comparison finds every special case. */
typedef uint32_t Step;
enum { END_OF_BLOCK = 1 << 10, UNKNOWN = 1 << 11 };
#define STEP(bits, coefficients) ((Step)(bits) | (Step)(coefficients) << 8)
#define BITS(step) ((step) & 0xFF)
#define ADVANCE(step) ((step) >> 8)

typedef struct {
    uint8_t counts[LONGEST_CODE + 256]; /* Of the codes of each length, followed by their symbols. */
    int kind;
    bool is_defined;
    unsigned edition, built_edition; /* Many files have the same tables, which are then built only once. */
    /* For each width w up to WINDOW, from index 1 << w: what the next w bits are known to hold. */
    Step steps[2 << WINDOW];
} Table;

typedef struct {
    const uint8_t *quantiser; /* A byte whose high half is not 0 for 16 bits, and then the values in zigzag order. */
    int across, down;         /* Its blocks in a group. */
    int slots[2];             /* Of its DC and AC tables. */
} Component;

/* It starts as zeros, and can then serve one file after another. */
typedef struct {
    Table tables[2][TABLE_SLOTS];
    const uint8_t *frame, *quantisers[TABLE_SLOTS];
    bool may_not_be_ycc;
    size_t height, width, mcus_across, mcus_down, restart_interval;
    int component_count;
    Component components[MOST_COMPONENTS];
} Picture;

/* Where the coded data of a one-scan, 8-bit file start. NULL for any other file. */
const uint8_t *read_picture(Picture *picture, const uint8_t *data, size_t size);

/* The length of the one code at the top of `bits`, or 0 if there is none. */
int find_code(const Table *table, uint64_t bits, uint8_t *symbol);

/* Copies up to the next marker, with ff 00 as ff, and adds SLACK zeros. Returns where that marker is, or NULL. */
const uint8_t *unstuff(const uint8_t *p, const uint8_t *end, uint8_t *out, size_t *size);

static inline size_t big_endian16(const uint8_t *p) { return (size_t)p[0] << 8 | p[1]; }

static inline uint64_t big_endian64(const uint8_t *p)
{
    return (uint64_t)p[0] << 56 | (uint64_t)p[1] << 48 | (uint64_t)p[2] << 40 | (uint64_t)p[3] << 32 |
           (uint64_t)p[4] << 24 | (uint64_t)p[5] << 16 | (uint64_t)p[6] << 8 | p[7];
}

/* A symbol's low half is the number of value bits after the code, and its high half the zeros skipped. */
static inline Step step_of(int kind, int length, uint8_t symbol)
{
    int size = symbol & 15, zeros = symbol >> 4;
    return STEP(length + size, kind == DC || size || zeros == 15 ? zeros + 1 : END_OF_BLOCK);
}

static inline Step single_step(const Table *table, uint64_t bits)
{
    uint8_t symbol;
    int length = find_code(table, bits, &symbol);
    return length ? step_of(table->kind, length, symbol) : STEP(0, UNKNOWN);
}

/* `bits` holds the next `count` bits at its top. */
typedef struct {
    const uint8_t *next;
    uint64_t bits;
    unsigned count;
} Stream;

/* Leaves at least 56 bits. */
static inline void refill(Stream *stream)
{
    stream->bits |= big_endian64(stream->next) >> stream->count;
    stream->next += (63 - stream->count) >> 3;
    stream->count |= 56;
}

static inline Step look_up(const Table *table, const Stream *stream)
{
    return table->steps[(1 << WINDOW) + (stream->bits >> (64 - WINDOW))];
}

static inline void take(Stream *stream, Step step)
{
    stream->bits <<= step & 63;
    stream->count -= BITS(step);
}

/* Those from `data` on that have been begun. */
static inline size_t bytes_taken(const Stream *stream, const uint8_t *data)
{
    return (size_t)(stream->next - data) - stream->count / 8;
}

/* Passes over the rest of a block whose DC code was just taken. Not needing the values, it takes several codes per
 * table look-up, which a decoder cannot. */
static inline bool walk_ac(Stream *stream, const Table *ac)
{
    Step step;
    for (unsigned done = 1;;) {
        /* Enough bits are left for this, so the look-up need not wait for the refill. */
        step = look_up(ac, stream);
        refill(stream);
        unsigned reached = done + ADVANCE(step);
        if (reached >= COEFFICIENTS) {
            if (reached == COEFFICIENTS || reached - END_OF_BLOCK < COEFFICIENTS)
                break;
            /* A long code, or a full block, whose last codes the step has run together with the next block's. */
            step = single_step(ac, stream->bits);
            reached = done + ADVANCE(step);
            if (reached == COEFFICIENTS || ADVANCE(step) == END_OF_BLOCK)
                break;
            if (reached > COEFFICIENTS)
                return false;
        }
        take(stream, step);
        done = reached;
    }
    take(stream, step);
    return true;
}
