/* The training crop of readers/classification/recipes.py, from the numbers of readers/draws.py. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    double area[2], aspect[2];
    int tries, flips;
} Recipe;

#define GOLDEN 0x9E3779B97F4A7C15u

static inline uint64_t mix(uint64_t word)
{
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9u;
    word = (word ^ word >> 27) * 0x94D049BB133111EBu;
    return word ^ word >> 31;
}

static inline double uniform(uint64_t sample, uint64_t draw)
{
    return (double)(mix(sample + (draw + 1) * GOLDEN) >> 11) * 0x1p-53;
}

static inline double whole(double length) { return fmax(1, rint(length)); }

/* Sets the top, left, height and width. Returns whether to mirror. */
static inline bool random_window(const Recipe *recipe, uint64_t key, uint64_t index, const int64_t size[2],
                                 int64_t window[4])
{
    const uint64_t sample = mix(index * GOLDEN + key);
    const double height = (double)size[0], width = (double)size[1], *areas = recipe->area, *aspects = recipe->aspect;
    double rows = 0, columns = 0;
    bool fits = false;
    for (uint64_t draw = 3; !fits && draw < 3 + 2 * (uint64_t)recipe->tries; draw += 2) {
        double area = height * width * (areas[0] + uniform(sample, draw) * (areas[1] - areas[0]));
        double aspect = aspects[0] * pow(aspects[1] / aspects[0], uniform(sample, draw + 1));
        rows = whole(sqrt(area / aspect)), columns = whole(sqrt(area * aspect));
        fits = rows <= height && columns <= width;
    }
    window[2] = (int64_t)(fits ? rows : whole(fmin(height, width / aspects[0])));
    window[3] = (int64_t)(fits ? columns : whole(fmin(width, height * aspects[1])));
    for (int axis = 0; axis < 2; axis++) {
        int64_t spare = size[axis] - window[2 + axis];
        window[axis] = fits ? (int64_t)(uniform(sample, 1 + (uint64_t)axis) * (double)(spare + 1)) : spare / 2;
    }
    return recipe->flips && uniform(sample, 0) < 0.5;
}
