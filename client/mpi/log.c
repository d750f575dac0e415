#include "log.h"

#include <stdarg.h>
#include <stdio.h>

void say(const char *format, ...)
{
	char text[2400];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof text, format, arguments);
	va_end(arguments);
	fprintf(stderr, "braid-mpi: %s\n", text);
}
