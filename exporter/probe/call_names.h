/* The names of the system calls in which a run is likely to spend time. */
#pragma once

/* "page fault" for a thread that is in the kernel but in no call; "other" for one with no name. */
const char *call_name(int number);
