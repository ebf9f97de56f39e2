/* The command table as the shells' completions hold it: lines of a scope, a word and its help,
 * within single quotes. */
#pragma once

void words_put_all(void);
