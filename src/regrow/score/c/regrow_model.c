/* What surrounds the trees: reading a row as LightGBM does, and the objective's link. */
#include <math.h>
#include <stdlib.h>

#include "regrow_model.h"
#include "trees.h"

int in_set(double value, const char *set, unsigned codes) {
  unsigned code;
  if (!(value > -1 && value < codes)) return 0;
  code = (unsigned)value;
  return (unsigned char)set[code / 8] >> code % 8 & 1;
}

/* A model that treats zeros as missing has a second input for each column, in which they are NaN. */
static void read_row(const double *row, double *x) {
  size_t i;
  for (i = 0; i < FEATURES; i++) x[i] = fabs(row[i]) <= ZERO ? 0 : row[i];
  for (; i < INPUTS; i++) x[i] = x[i - FEATURES] == 0 ? NAN : x[i - FEATURES];
}

static void apply_link(double *scores) {
  double highest = -INFINITY, total = 0;
  size_t i;
  for (i = 0; i < OUTPUTS; i++) {
    double score = scores[i] / DIVISOR;
    if (CURVE == SIGMOID) score = 1 / (1 + exp(-SLOPE * score));
    if (CURVE == EXPONENTIAL) score = exp(score);
    if (CURVE == SOFTPLUS) score = log1p(exp(score));
    if (CURVE == SIGNED_SQUARE) score *= fabs(score);
    if (score > highest) highest = score;
    scores[i] = score;
  }
  if (CURVE != SOFTMAX) return;
  for (i = 0; i < OUTPUTS; i++) total += scores[i] = exp(scores[i] - highest);
  for (i = 0; i < OUTPUTS; i++) scores[i] /= total;
}

size_t regrow_features(void) { return FEATURES; }

size_t regrow_outputs(void) { return OUTPUTS; }

int regrow_predict(const double *matrix, size_t rows, size_t columns, int raw_score, double *out) {
  /* A batch of rows goes through one unit of trees at a time, while that unit's code is in the cache. */
  enum { BATCH = 64 };
  static void (*const units[])(const double *, double *) = {UNITS};
  size_t start, unit, i;
  double *x;
  if (columns != FEATURES) return 1;
  if (!(x = malloc(sizeof *x * INPUTS * BATCH))) return 2;
  for (start = 0; start < rows; start += BATCH) {
    size_t count = rows - start < BATCH ? rows - start : BATCH;
    double *scores = out + start * OUTPUTS;
    for (i = 0; i < count; i++) read_row(matrix + (start + i) * FEATURES, x + i * INPUTS);
    for (i = 0; i < count * OUTPUTS; i++) scores[i] = 0;
    for (unit = 0; unit < sizeof units / sizeof *units; unit++)
      for (i = 0; i < count; i++) units[unit](x + i * INPUTS, scores + i * OUTPUTS);
    for (i = 0; i < count && !raw_score; i++) apply_link(scores + i * OUTPUTS);
  }
  free(x);
  return 0;
}
