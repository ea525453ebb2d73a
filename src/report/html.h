/* The report as one web page, which the scripts in page/ draw from JSON. */
#pragma once

#include "report/report.h"

/* The report with its peaks, timelines, profiles and some arrays' histories, cut to fit a page. */
json_t *html_build(const struct traces *traces, const struct rules *suppressions);
void html_print(FILE *out, const json_t *data, bool everything);
