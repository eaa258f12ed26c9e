/* The shape of the tables in encoding.c. Not for callers: see regrow.h. */
#include <math.h>
#include <stddef.h>
#include <stdint.h>

#include "trees.h"

typedef struct { const char *text; double value; } word;
typedef struct { const word *words; size_t count; } dictionary; /* sorted as by strcmp */
typedef struct { const double *values; size_t count; } numbers;

enum column_type { NUMBER, BOOLEAN, DATETIME, CATEGORY };
typedef struct {
  const char *name;
  enum column_type type;
  const dictionary *exact; /* cells as they are written */
  const dictionary *loose; /* in lower case; for a category, folded */
  enum { UNREAD, RESPELT, AS_WRITTEN } text; /* how its words are read */
} column;

typedef struct {
  double value;     /* a number, a category's code or microseconds since 1970 */
  int32_t *buckets; /* of a text's n-grams; to be freed */
  size_t bucket_count;
  char given;
} cell;

enum reading { WHOLE, TIME, MONTH, DAY, WEEKDAY, HOUR, WORDS, LENGTH, WORDING };
typedef struct { size_t column; enum reading reading; numbers edges; } part;

/* What one part adds to a linear score. A number's knots are the part's edges. */
typedef struct {
  part of;
  const int32_t *buckets; /* sorted; one for each slot but the last, which is for what is missing or unknown */
  const float *weights;   /* by slot, and then by output */
  size_t slots;
} term;
typedef struct { const term *terms; size_t term_count; numbers intercepts; } linear_model;

enum feature_kind { PLAIN, SUBTRACT, DIVIDE, ADD, MULTIPLY, TARGET_ENCODING, MATCHES, LINEAR_SCORE };
typedef struct {
  enum feature_kind kind;
  const part *parts;
  size_t part_count;
  double levels;        /* a plain category's codes from this one on are missing */
  const int64_t *cells; /* sorted; one for each statistic */
  numbers statistics;
  double otherwise;
  enum feature_kind then; /* the arithmetic with a third part */
  const linear_model *model;
  size_t output;
} feature;

typedef struct {
  const char *version;
  const column *columns;
  size_t column_count;
  dictionary indexes; /* of the columns, by name */
  const feature *features;
  const char *const *labels;
  size_t label_count;
  double threshold;
  int log1p_target;
  struct {
    char form; /* '-' if the trees predict the difference from it, '/' for the ratio, or 0 */
    size_t feature;
    double fallback, cushion;
  } level;
  numbers missing; /* such as -200 */
  const uint16_t *letters; /* what each character is read as, if a column is read as text */
  size_t letter_count;
  int decimal_comma;
  int local_times; /* the project has a time zone, whose rules are not here */
} encoding;

extern INTERNAL const encoding regrow_encoding;

INTERNAL const word *regrow_find(const dictionary *in, const char *text);
/* Returns a status of regrow.h. */
INTERNAL int regrow_read_cell(const column *of, const char *written, cell *read, char *error);
/* Returns their number: at most 3 for each byte, and 8. */
INTERNAL size_t regrow_ngrams(const char *text, int32_t *buckets);
