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
} column;

enum reading { WHOLE, TIME, MONTH, DAY, WEEKDAY, HOUR };
typedef struct { size_t column; enum reading reading; numbers edges; } part;

enum feature_kind { PLAIN, SUBTRACT, DIVIDE, ADD, MULTIPLY, TARGET_ENCODING };
typedef struct {
  enum feature_kind kind;
  const part *parts;
  size_t part_count;
  double levels;        /* a plain category's codes from this one on are missing */
  const int64_t *cells; /* sorted; one for each statistic */
  numbers statistics;
  double otherwise;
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
  int decimal_comma;
  int local_times; /* the project has a time zone, whose rules are not here */
} encoding;

extern INTERNAL const encoding regrow_encoding;

INTERNAL const word *regrow_find(const dictionary *in, const char *text);
/* A cell as a number, a category's code or microseconds since 1970. Returns a status of regrow.h. */
INTERNAL int regrow_read_cell(const column *of, const char *cell, double *value, char *error);
