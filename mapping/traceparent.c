#include "mapping/traceparent.h"

#include <fnmatch.h>
#include <string.h>

#define HEX "[0123456789abcdef]"
#define HEX_4 HEX HEX HEX HEX
#define HEX_16 HEX_4 HEX_4 HEX_4 HEX_4

bool traceparent_is_valid(const char *text)
{
    return fnmatch("00-" HEX_16 HEX_16 "-" HEX_16 "-" HEX HEX, text, 0) == 0 &&
           strspn(text + 3, "0") < 32 && strspn(text + 36, "0") < 16;
}
