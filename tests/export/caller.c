/* Scores tab-separated rows from standard input, with nothing but the exported model. */
#include <locale.h>
#include <stdio.h>
#include <string.h>

#include "regrow.h"

static size_t split(char *line, const char **cells) {
  size_t count = 0;
  line[strcspn(line, "\n")] = 0;
  for (cells[count++] = line; (line = strchr(line, '\t')); cells[count++] = ++line) *line = 0;
  return count;
}

int main(void) {
  static char header[1 << 16], line[1 << 16];
  const char *names[256], *cells[256];
  double probabilities[16];
  regrow_answer answer;
  size_t i;
  if (!fgets(header, sizeof header, stdin)) return 1;
  split(header, names);
  while (fgets(line, sizeof line, stdin)) {
    size_t count = split(line, cells);
    int status;
    setlocale(LC_ALL, "");
    status = regrow_score(names, cells, count, &answer, probabilities);
    setlocale(LC_ALL, "C");
    if (status != REGROW_OK) {
      fputs(answer.error, stderr);
      return 2;
    }
    if (answer.label) fputs(answer.label, stdout);
    else printf("%.17g", answer.value);
    for (i = 0; i < regrow_classes(); i++) printf("\t%.17g", probabilities[i]);
    putchar('\n');
  }
  return 0;
}
