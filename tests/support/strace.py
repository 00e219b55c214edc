"""A job whose system calls strace counts. What starts a job makes none of those chosen."""

CHOSEN = ("unlinkat", "fsync", "clock_nanosleep")
JOB = (
    "cd $(mktemp -d); for n in 1 2 3 4 5; do echo >$n; sync $n; done;"
    " rm -f 1 2 3 4 5 6 7; sleep 0.1; sleep 0.2; rm -d $PWD"
)


def strace_counts(table):
    """Calls and errors of the chosen calls, from the output of `strace -c`."""
    rows = [row for row in map(str.split, table.splitlines()) if row[-1] in CHOSEN]
    return {row[-1]: (int(row[3]), int(row[4]) if len(row) == 6 else 0) for row in rows}
