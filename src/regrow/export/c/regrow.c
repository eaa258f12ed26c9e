/* From named cells to the trees' inputs, and from their outputs to the answer. */
#include "regrow.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "encoding.h"

#define MODEL regrow_encoding

enum { SECONDS_A_DAY = 86400, CELL_BITS = 20, GRAINS = 1 << 20 };

const char *regrow_version(void) { return MODEL.version; }
size_t regrow_columns(void) { return MODEL.column_count; }
const char *regrow_column(size_t index) { return index < MODEL.column_count ? MODEL.columns[index].name : NULL; }
size_t regrow_classes(void) { return MODEL.label_count; }
const char *regrow_label(size_t index) { return index < MODEL.label_count ? MODEL.labels[index] : NULL; }

/* A remainder that is never negative. */
static double modulo(double value, double divisor) {
  double rest = fmod(value, divisor);
  return rest < 0 ? rest + divisor : rest;
}

/* The month, or the day in it. Counting years from March puts the leap day last. */
static double calendar_part(double days_since_1970, enum reading reading) {
  long in_era = (long)modulo(days_since_1970 + 719468, 146097);
  long year = (in_era - in_era / 1460 + in_era / 36524 - in_era / 146096) / 365;
  long in_year = in_era - (365 * year + year / 4 - year / 100);
  long month = (5 * in_year + 2) / 153;
  return (double)(reading == MONTH ? (month + 2) % 12 + 1 : in_year - (153 * month + 2) / 5 + 1);
}

static double read_part(const part *of, const cell *values) {
  const cell *own = &values[of->column];
  double value = own->value, seconds, in_day, days;
  if (of->reading == LENGTH) return (double)own->bucket_count;
  if (of->reading == WORDING) return own->buckets[own->bucket_count - 1];
  if (of->reading == WHOLE || isnan(value)) return value;
  seconds = value / 1e6;
  if (of->reading == TIME) return seconds;
  in_day = modulo(seconds, SECONDS_A_DAY);
  if (of->reading == HOUR) return in_day / 3600;
  days = round((seconds - in_day) / SECONDS_A_DAY);
  return of->reading == WEEKDAY ? modulo(days + 3, 7) : calendar_part(days, of->reading);
}

static int compare_cells(const void *left, const void *right) {
  int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
  return (a > b) - (a < b);
}

static double look_up(const feature *of, int64_t key) {
  const int64_t *found;
  if (!of->statistics.count) return of->otherwise;
  found = (const int64_t *)bsearch(&key, of->cells, of->statistics.count, sizeof key, compare_cells);
  return found ? of->statistics.values[found - of->cells] : of->otherwise;
}

static double target_encoding(const feature *of, const cell *values) {
  int64_t key = 0;
  size_t i;
  for (i = 0; i < of->part_count; i++) {
    const part *each = &of->parts[i];
    double value = read_part(each, values);
    size_t bin = 0;
    key <<= CELL_BITS;
    if (isnan(value)) continue;
    if (MODEL.columns[each->column].type == CATEGORY) bin = (size_t)value;
    else while (bin < each->edges.count && each->edges.values[bin] < value) bin++;
    key |= (int64_t)bin + 1;
  }
  return look_up(of, key);
}

static double matches(const feature *of, const cell *values) {
  uint32_t key = 0;
  size_t i;
  for (i = 0; i < of->part_count; i++) {
    double value = read_part(&of->parts[i], values);
    uint32_t bits = 0x7FC00000u;
    if (fabs(value) < 3e38) {
      float single = (float)(value + 0.0);
      memcpy(&bits, &single, sizeof bits);
    }
    key = ((key ^ bits ^ bits >> 16) + 1) * 0x2C1B3C6Du;
    key ^= key >> 15;
  }
  return look_up(of, key);
}

static int compare_buckets(const void *left, const void *right) {
  return *(const int32_t *)left - *(const int32_t *)right;
}

/* `weights` are those of one output, `stride` apart. */
static double add_term(const term *of, const float *weights, size_t stride, const cell *values) {
  const cell *own = &values[of->of.column];
  const double *knots = of->of.edges.values;
  size_t last = of->slots - 1, slot = 0, i;
  double value = 0, share;
  if (of->of.reading == WORDS) {
    for (i = 0; i < own->bucket_count; i++) {
      const int32_t *found =
          (const int32_t *)bsearch(&own->buckets[i], of->buckets, last, sizeof *found, compare_buckets);
      if (found) value += weights[(size_t)(found - of->buckets) * stride];
    }
    return value / sqrt((double)own->bucket_count);
  }
  value = read_part(&of->of, values);
  if (!knots || isnan(value)) return weights[(value < (double)last ? (size_t)value : last) * stride];
  while (slot + 1 < last && knots[slot + 1] <= value) slot++;
  if (slot + 1 == last || value <= knots[0]) return weights[slot * stride];
  share = (value - knots[slot]) / (knots[slot + 1] - knots[slot]);
  return (1 - share) * weights[slot * stride] + share * weights[(slot + 1) * stride];
}

static double linear_score(const linear_model *model, size_t output, const cell *values) {
  double score = model->intercepts.values[output];
  size_t i;
  for (i = 0; i < model->term_count; i++)
    score += add_term(&model->terms[i], model->terms[i].weights + output, model->intercepts.count, values);
  return rint(score * GRAINS) / GRAINS;
}

static double arithmetic(enum feature_kind kind, double left, double right) {
  double result;
  if (kind == DIVIDE) result = right == 0 ? NAN : left / right;
  else result = kind == SUBTRACT ? left - right : kind == ADD ? left + right : left * right;
  return isfinite(result) ? result : NAN;
}

static double compute(const feature *of, const cell *values) {
  double value;
  if (of->kind == TARGET_ENCODING) return target_encoding(of, values);
  if (of->kind == MATCHES) return matches(of, values);
  if (of->kind == LINEAR_SCORE) return linear_score(of->model, of->output, values);
  value = read_part(&of->parts[0], values);
  if (of->kind == PLAIN) return of->levels && value >= of->levels ? NAN : value;
  value = arithmetic(of->kind, value, read_part(&of->parts[1], values));
  return of->part_count > 2 ? arithmetic(of->then, value, read_part(&of->parts[2], values)) : value;
}

static int read_cells(const char *const *names, const char *const *cells, size_t count, cell *values, char *error) {
  size_t i;
  for (i = 0; i < count; i++) {
    const word *found = names[i] ? regrow_find(&MODEL.indexes, names[i]) : NULL;
    size_t index;
    int status;
    if (!found || values[index = (size_t)found->value].given) continue;
    values[index].given = 1;
    if ((status = regrow_read_cell(&MODEL.columns[index], cells[i], &values[index], error))) return status;
  }
  for (i = 0; i < MODEL.column_count; i++) {
    if (values[i].given) continue;
    snprintf(error, REGROW_ERROR_SIZE, "The row lacks the column '%.200s'. Give it, though it may be empty.",
             MODEL.columns[i].name);
    return REGROW_BAD_ROW;
  }
  return REGROW_OK;
}

int regrow_encode(const char *const *names, const char *const *cells, size_t count, double *row, char *error) {
  cell *values = (cell *)calloc(MODEL.column_count, sizeof *values);
  int status = REGROW_NO_MEMORY;
  size_t i;
  *error = 0;
  if (values) status = read_cells(names, cells, count, values, error);
  for (i = 0; i < FEATURES; i++) row[i] = status ? NAN : compute(&MODEL.features[i], values);
  for (i = 0; values && i < MODEL.column_count; i++) free(values[i].buckets);
  free(values);
  if (status == REGROW_NO_MEMORY) strcpy(error, "Memory ran out.");
  return status;
}

int regrow_score(const char *const *names, const char *const *cells, size_t count, regrow_answer *answer,
                 double *probabilities) {
  double row[FEATURES], outputs[OUTPUTS];
  size_t best = 0, i;
  int status = regrow_encode(names, cells, count, row, answer->error);
  answer->label = NULL;
  answer->value = NAN;
  if (status) return status;
  if (regrow_predict(row, 1, FEATURES, 0, outputs)) {
    strcpy(answer->error, "Memory ran out.");
    return REGROW_NO_MEMORY;
  }
  for (i = 1; i < OUTPUTS; i++)
    if (outputs[i] > outputs[best]) best = i;
  answer->value = MODEL.log1p_target ? expm1(outputs[best]) : outputs[best];
  if (MODEL.level.form) {
    double level = isnan(row[MODEL.level.feature]) ? MODEL.level.fallback : row[MODEL.level.feature];
    if (MODEL.level.form == '-') answer->value += level;
    else answer->value *= (level > 0 ? level : 0) + MODEL.level.cushion;
  }
  answer->label = regrow_label(OUTPUTS > 1 ? best : (size_t)(outputs[0] >= MODEL.threshold));
  for (i = 0; probabilities && i < MODEL.label_count; i++)
    probabilities[i] = OUTPUTS > 1 ? outputs[i] : i ? outputs[0] : 1 - outputs[0];
  return REGROW_OK;
}
