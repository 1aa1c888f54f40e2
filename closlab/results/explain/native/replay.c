// The whole replay as one translation unit, lowest layer first.
#include "merging.c"
#include "loading.c"
#include "events.c"
#include "sending.c"
#include "playing.c"
