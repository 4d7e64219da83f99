"""How long the commands that do no work take, against importing the library that parses their flags."""

import statistics
import subprocess
import sys
import time

RUNS = 21
COMMANDS = {
    "import typer": ["-c", "import typer"],
    "--help": ["-m", "extender", "--help"],
    "serve --help": ["-m", "extender", "serve", "--help"],
    "version": ["-m", "extender", "version"],
}


def seconds_of(arguments):
    began = time.perf_counter()
    subprocess.run([sys.executable, *arguments], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began


def main():
    runs = [list(map(seconds_of, COMMANDS.values())) for _ in range(RUNS)]
    medians = list(map(statistics.median, zip(*runs, strict=True)))
    for name, seconds in zip(COMMANDS, medians, strict=True):
        print(f"{name}: {1000 * seconds:.0f} ms, {seconds / medians[0]:.2f}x")


if __name__ == "__main__":
    main()
