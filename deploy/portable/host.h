/* Included in every file of the portable build: what glibc 2.34 lacks. */
#pragma once

unsigned arc4random_uniform(unsigned bound);
