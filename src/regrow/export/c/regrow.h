/* A regrow model as C99: from a row's named cells to its prediction. README.md lists the columns. */
#ifndef REGROW_H
#define REGROW_H

#include "regrow_model.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { REGROW_OK = 0, REGROW_BAD_ROW = 1, REGROW_NO_MEMORY = 2, REGROW_ERROR_SIZE = 512 };

typedef struct {
  /* The predicted class, or NULL if the model has no classes. */
  const char *label;
  /* For two classes, the probability of the positive one; for more, that of `label`; else the prediction. */
  double value;
  /* Why the row was refused, or "". */
  char error[REGROW_ERROR_SIZE];
} regrow_answer;

/* Score one row: cells[i] is the UTF-8 text of the column names[i]. The order is free, other columns are
 * ignored, and NULL or "" is a missing value. `probabilities` is NULL, or has room for regrow_classes()
 * values. Returns REGROW_OK, or else leaves the label NULL and the value NaN. Threads may share it. */
int regrow_score(const char *const *names, const char *const *cells, size_t count, regrow_answer *answer,
                 double *probabilities);

/* The first half of regrow_score: writes the regrow_features() values that regrow_predict reads for a row.
 * `error` has room for REGROW_ERROR_SIZE bytes. */
int regrow_encode(const char *const *names, const char *const *cells, size_t count, double *row, char *error);

/* The model's version, its input columns and its classes. An index out of range gives NULL. */
const char *regrow_version(void);
size_t regrow_columns(void);
const char *regrow_column(size_t index);
size_t regrow_classes(void);
const char *regrow_label(size_t index);

#ifdef __cplusplus
}
#endif

#endif
