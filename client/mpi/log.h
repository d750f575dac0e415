#ifndef BRAID_MPI_LOG_H
#define BRAID_MPI_LOG_H

/* Writes a line to standard error in one piece, so that the lines of ranks do not mix. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

#endif
