/* A LightGBM model as C99. Build it with: cc -O1 -shared -fPIC *.c -lm -o model.so */
#ifndef REGROW_MODEL_H
#define REGROW_MODEL_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* How many values the model reads from a row, and how many it writes for one. */
size_t regrow_features(void);
size_t regrow_outputs(void);

/* Score `rows` rows of `columns` values each, laid end to end in `matrix`. NaN is a missing value.
 * Writes rows * regrow_outputs() values to `out`: predictions, or raw scores if `raw_score` is not 0.
 * Returns 0, or 1 if `columns` is not regrow_features(), or 2 if memory ran out. Threads may share it. */
int regrow_predict(const double *matrix, size_t rows, size_t columns, int raw_score, double *out);

#ifdef __cplusplus
}
#endif

#endif
