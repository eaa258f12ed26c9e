/* A text as the buckets of its words and character n-grams, by regrow's own rule. */
#include "encoding.h"

enum { SKIPPED = 0, SPACE = 32, LONGEST = 5000, PAIR = 2, WHOLE_TEXT = 3, GRAM = 4, OF_WORDS = 1 << 20 };
#define WORD 0x811C9DC5u

static uint32_t step(uint32_t state, uint32_t value) { return (state ^ value) * 16777619u; }
static int32_t bucket(uint32_t state) { return (int32_t)((uint32_t)((state ^ state >> 15) * 0x2C1B3C6Du) >> 12); }

static int is_unspaced(uint32_t letter) {
  return (letter >= 0xE00 && letter < 0x10A0) || (letter >= 0x1780 && letter < 0x1800) || letter >= 0x2070;
}

/* Reads one character of UTF-8, in lower case and without its accent. */
static uint32_t next_letter(const unsigned char **text) {
  uint32_t letter = *(*text)++;
  int more = (letter >= 0xC0) + (letter >= 0xE0) + (letter >= 0xF0);
  letter &= more ? 0x3Fu >> more : 0x7Fu;
  for (; more && **text; more--) letter = letter << 6 | (*(*text)++ & 0x3Fu);
  return letter < regrow_encoding.letter_count ? regrow_encoding.letters[letter] : letter;
}

size_t regrow_ngrams(const char *cell, int32_t *buckets) {
  const unsigned char *text = (const unsigned char *)cell;
  uint32_t word = WORD, earlier_word = 0, whole = WHOLE_TEXT, last = SPACE;
  uint32_t one = step(GRAM, SPACE), two = 0, three = 0, four;
  size_t count = 0, read = 0;
  int is_over = 0;
  while (!is_over) {
    uint32_t letter = (is_over = !*text || read >= LONGEST) ? (uint32_t)SPACE : next_letter(&text);
    read += letter != SKIPPED;
    if (letter == SKIPPED || (letter == SPACE && last == SPACE)) continue;
    four = three ? step(three, letter) : 0;
    three = two ? step(two, letter) : 0;
    two = step(one, letter), one = step(GRAM, letter);
    if (is_unspaced(letter)) buckets[count++] = bucket(one), buckets[count++] = bucket(two);
    if (three) buckets[count++] = bucket(three);
    if (four && !is_unspaced(letter)) buckets[count++] = bucket(four);
    last = letter, whole = step(whole, letter);
    if (letter != SPACE) {
      word = step(word, letter);
      continue;
    }
    buckets[count++] = OF_WORDS + bucket(word);
    if (earlier_word) buckets[count++] = OF_WORDS + bucket(step(step(PAIR, earlier_word), word));
    earlier_word = word, word = WORD;
  }
  buckets[count++] = OF_WORDS + bucket(whole);
  return count;
}
