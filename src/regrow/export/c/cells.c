/* Reading one cell. Whatever is accepted here has the value that regrow gives it; the rest is refused. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "encoding.h"
#include "regrow.h"

#define DIGITS "0123456789"
#define SPACES " \t\n\v\f\r"
#define BYTE_ORDER_MARK "\357\273\277"

enum { SPARE = 1100 }; /* room to write out an exponent of three digits */

static int compare(const void *text, const void *entry) {
  return strcmp((const char *)text, ((const word *)entry)->text);
}

const word *regrow_find(const dictionary *in, const char *text) {
  return in->count ? (const word *)bsearch(text, in->words, in->count, sizeof *in->words, compare) : NULL;
}

static void lower(char *text) {
  for (; *text; text++)
    if (*text >= 'A' && *text <= 'Z') *text = (char)(*text - 'A' + 'a');
}

/* "Day_Of_Week" is "day of week", and "007" is "7". */
static void fold(const char *text, char *folded) {
  const char *from = text;
  char *to = folded;
  size_t zeros;
  while (*(from += strspn(from, SPACES "_"))) {
    size_t length = strcspn(from, SPACES "_");
    if (to > folded) *to++ = ' ';
    memcpy(to, from, length);
    to += length, from += length;
  }
  to -= to > folded && to[-1] == '.';
  *to = 0;
  lower(folded);
  if (!*folded) strcpy(folded, text);
  if (!*folded || folded[strspn(folded, DIGITS)]) return;
  zeros = strspn(folded, "0");
  zeros -= !folded[zeros];
  memmove(folded, folded + zeros, strlen(folded + zeros) + 1);
}

/* A number as it is written: sign, whole digits, mark, fraction, exponent. */
typedef struct { const char *whole, *fraction, *exponent; size_t wholes, fractions; char sign, mark; } numeral;

static int split_numeral(const char *text, numeral *n) {
  n->sign = *text == '-' || *text == '+' ? *text++ : 0;
  n->whole = text;
  text += n->wholes = strspn(text, DIGITS);
  n->mark = *text == '.' || *text == ',' ? *text++ : 0;
  n->fraction = text;
  text += n->fractions = strspn(text, DIGITS);
  n->exponent = "";
  if (*text == 'e' || *text == 'E') {
    size_t digits;
    n->exponent = ++text;
    text += *text == '-' || *text == '+';
    if (!(digits = strspn(text, DIGITS)) || digits > 3) return 0;
    text += digits;
  }
  return !*text && n->wholes + n->fractions > 0;
}

static int read_number(const char *text, char *spare, double *value) {
  numeral n;
  if (!split_numeral(text, &n) || (n.mark == ',' && !regrow_encoding.decimal_comma)) return 0;
  /* Where the decimal mark is a comma, 1.234 may be a thousand and more. */
  if (regrow_encoding.decimal_comma && n.mark == '.' && n.fractions == 3 && n.wholes - 1 < 3 &&
      *n.whole != '0' && !*n.exponent)
    return 0;
  /* With no mark left in it, the text means the same to strtod in every locale. */
  sprintf(spare, "%c%.*s%.*se%ld", n.sign == '-' ? '-' : '+', (int)n.wholes, n.whole, (int)n.fractions,
          n.fraction, atol(n.exponent) - (long)n.fractions);
  *value = strtod(spare, NULL);
  return 1;
}

/* Whether the text starts as the pattern does, in which 9 is any digit and T is also a space. */
static int starts_like(const char *text, const char *pattern) {
  for (; *pattern; text++, pattern++)
    if (*pattern == '9' ? *text < '0' || *text > '9' : *text != *pattern && !(*pattern == 'T' && *text == ' '))
      return 0;
  return 1;
}

/* The plain spelling of a category that is a number or a moment: 7.0 and 7e+00 are 7. */
static void respell(char *text, char *spare) {
  numeral n;
  long point, digits, at;
  char *end = text;
  if (starts_like(text, "9999-99-99T99:99:99")) {
    if (text[19] && (!starts_like(text + 19, ".0") || text[20 + strspn(text + 20, "0")])) return;
    text[19] = 0;
    text[10] = strcmp(text + 11, "00:00:00") ? ' ' : 0;
    return;
  }
  if (!split_numeral(text, &n) || n.sign == '+' || !n.wholes || (n.mark && !n.fractions)) return;
  if (*n.exponent ? n.wholes > 1 || n.mark == ',' || !strchr("+-", *n.exponent)
                  : !n.mark || (n.wholes > 1 && *n.whole == '0') || (n.mark == ',' && n.fractions == 3))
    return;
  point = (long)n.wholes + atol(n.exponent);
  digits = sprintf(spare, "%.*s%.*s", (int)n.wholes, n.whole, (int)n.fractions, n.fraction);
  while (digits && spare[digits - 1] == '0') digits--;
  if (n.sign && digits) *end++ = '-';
  at = (long)strspn(spare, "0");
  if (!digits || at >= point) *end++ = '0', at = point;
  for (; digits && (at < digits || at < point); at++) {
    if (at == point) *end++ = '.';
    *end++ = at >= 0 && at < digits ? spare[at] : '0';
  }
  *end = 0;
}

static int two_digits(const char *text) { return (text[0] - '0') * 10 + text[1] - '0'; }

/* A time of day, 14:05:00 or 14:05:00.25, as seconds. */
static int read_clock(const char *text, char *spare, double *value) {
  const char *fraction;
  long seconds;
  if (!starts_like(text, "99:99:99") || text[3] > '5' || text[6] > '5') return 0;
  fraction = text + 8 + starts_like(text + 8, ".9");
  if ((text[8] && fraction == text + 8) || fraction[strspn(fraction, DIGITS)]) return 0;
  seconds = (two_digits(text) * 60L + two_digits(text + 3)) * 60 + two_digits(text + 6);
  sprintf(spare, "%ld%se-%lu", seconds, fraction, (unsigned long)strlen(fraction));
  *value = strtod(spare, NULL);
  return 1;
}

/* ISO 8601: 2024-06-30, then perhaps 14:05, seconds, a fraction, and Z or an offset. */
static int read_moment(const char *text, double *value) {
  static const int lengths[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
  int year, month, day, leap, i, hour = 0, minute = 0, second = 0, offset = 0;
  int64_t days, micros = 0, unit = 100000;
  if (!starts_like(text, "9999-99-99")) return 0;
  year = two_digits(text) * 100 + two_digits(text + 2), month = two_digits(text + 5), day = two_digits(text + 8);
  leap = year % 4 == 0 && (year % 100 || year % 400 == 0);
  if (!year || month < 1 || month > 12 || day < 1 || day > lengths[month - 1] + (month == 2 && leap)) return 0;
  if (starts_like(text += 10, "T99:99")) {
    hour = two_digits(text + 1), minute = two_digits(text + 4);
    if (starts_like(text += 6, ":99")) {
      second = two_digits(text + 1);
      if (starts_like(text += 3, ".9"))
        for (text++; starts_like(text, "9"); unit /= 10) micros += (*text++ - '0') * unit;
    }
    if (*text && regrow_encoding.local_times) return 0;
    if (*text == 'Z') {
      text++;
    } else if (starts_like(text, "+99") || starts_like(text, "-99")) {
      int sign = *text == '-' ? -1 : 1;
      offset = two_digits(text + 1) * 60, text += 3;
      if (starts_like(text += starts_like(text, ":99"), "99")) offset += two_digits(text), text += 2;
      offset *= sign;
    }
  }
  if (*text || hour > 23 || minute > 59 || second > 59 || abs(offset) >= 24 * 60) return 0;
  days = (year - 1) * 365 + (year - 1) / 4 - (year - 1) / 100 + (year - 1) / 400 - 719162 + day - 1;
  for (i = 1; i < month; i++) days += lengths[i - 1] + (i == 2 && leap);
  *value = (double)((((days * 24 + hour) * 60 + minute - offset) * 60 + second) * 1000000 + micros);
  return 1;
}

static int read_trimmed(const column *of, char *text, char *spare, double *value) {
  const word *found = regrow_find(of->exact, text);
  size_t i;
  if (!found && of->type == CATEGORY) {
    respell(text, spare);
    found = regrow_find(of->exact, text);
  }
  if (!found) {
    if (of->type == CATEGORY) fold(text, spare);
    else lower(strcpy(spare, text));
    found = regrow_find(of->loose, spare);
  }
  *value = found ? found->value : NAN;
  if (of->type == CATEGORY) return 1;
  if (of->type == DATETIME) return found || read_moment(text, value);
  if (!found && !read_number(text, spare, value) && !read_clock(text, spare, value)) return 0;
  if (!found && of->type == BOOLEAN && *value != 0 && *value != 1) return 0;
  for (i = 0; i < regrow_encoding.missing.count; i++)
    if (*value == regrow_encoding.missing.values[i]) *value = NAN;
  return 1;
}

static const char *wanted(enum column_type type) {
  if (type == BOOLEAN) return "true or false";
  if (type == NUMBER) return regrow_encoding.decimal_comma ? "a number such as 1234,5" : "a number such as 1234.5";
  return regrow_encoding.local_times ? "a local time such as 2024-06-30 14:05:00, with no offset"
                                     : "a time such as 2024-06-30 14:05:00";
}

/* Only a number or a moment that a program has spelt its own way is respelt: 7.0 is, and 7.50 is not. */
static int read_words(const column *of, char *text, char *spare, cell *read) {
  const word *found = regrow_find(of->exact, text);
  numeral n;
  if (!found && of->text == RESPELT &&
      (!split_numeral(text, &n) || *n.exponent || (n.mark == '.' && strspn(n.fraction, "0") == n.fractions)))
    respell(text, spare);
  if (!(read->buckets = (int32_t *)malloc((3 * strlen(text) + 8) * sizeof *read->buckets))) return 0;
  read->bucket_count = regrow_ngrams(text, read->buckets);
  if (!found) respell(text, spare), found = regrow_find(of->exact, text);
  if (found && isnan(found->value)) read->bucket_count = regrow_ngrams("", read->buckets);
  return 1;
}

int regrow_read_cell(const column *of, const char *written, cell *read, char *error) {
  size_t length;
  char *text;
  int status;
  written = written ? written + strspn(written, SPACES) : "";
  if (!strncmp(written, BYTE_ORDER_MARK, 3)) written += 3 + strspn(written + 3, SPACES);
  length = strlen(written);
  if (length >= 3 && !strcmp(written + length - 3, BYTE_ORDER_MARK)) length -= 3;
  while (length && strchr(SPACES, written[length - 1])) length--;
  if (!(text = (char *)malloc(2 * (length + SPARE)))) return REGROW_NO_MEMORY;
  memcpy(text, written, length);
  text[length] = 0;
  status = read_trimmed(of, text, text + length + SPARE, &read->value) ? REGROW_OK : REGROW_BAD_ROW;
  if (of->text) { /* It may have been respelt. */
    memcpy(text, written, length);
    text[length] = 0;
    if (!read_words(of, text, text + length + SPARE, read)) status = REGROW_NO_MEMORY;
  }
  free(text);
  if (status == REGROW_BAD_ROW)
    snprintf(error, REGROW_ERROR_SIZE, "The row's '%.200s' is '%.100s'. Give %s.", of->name, written, wanted(of->type));
  return status;
}
