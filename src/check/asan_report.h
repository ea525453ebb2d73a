/* Adds the array's history to AddressSanitizer's report, in a program that is built with it. */
#pragma once

void asan_report_start(void);
