"""Run a command, and write its peak resident memory in bytes to a file.

    python -S peak_memory.py FILE COMMAND...

Linux counts what a process held before its exec, so a large program cannot measure its own
children. This one holds about 3 MiB when it forks.
"""

import os
import sys


def main(result: str, *command: str) -> int:
    if (child := os.fork()) == 0:
        os.execvp(command[0], command)
    _, status, usage = os.wait4(child, 0)
    with open(result, "w") as file:  # noqa: PTH123 (pathlib would add a megabyte)
        file.write(str(usage.ru_maxrss * 1024))
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
