"""The long run of the generator of extreme objects: many seeds, and how each parser's time grows."""

import argparse
import gc
import logging
import sys
import time

from benchmarks import bed
from tests.harness.api import ApiError, path_of
from tests.integration.extremes import objects, trial
from tests.integration.extremes.reading import WAYS, read

GROWTH = 8
# Eight times the input: 8 if linear, 64 if quadratic. Larger inputs also miss the processor's caches more.
MAX_RATIO = 20
# Below this, a time is mostly noise.
MIN_SECONDS = 0.002


class RaiseOnLog(logging.Handler):
    """A fault in a verb or a loop becomes an ordinary reply, so only the log shows it."""

    def emit(self, record):
        raise AssertionError(self.format(record))


def seconds_to_read(obj):
    """The least of three."""
    times = []
    for _ in range(3):
        started = time.process_time()
        read(obj)
        times.append(time.process_time() - started)
    gc.collect()
    return min(times)


def growing_inputs():
    """A name, a function from a size to an object, and a size. Also just under our own limits."""
    for kind, grow in WAYS:
        for most in {objects.SIZES[kind][grow], objects.LIMITS.get(grow, GROWTH)}:
            yield f"{kind} {grow.__name__} x {most:,}", lambda n, k=kind, g=grow: objects.grown(k, g, n), most
    for kind, keys in {"Pod": objects.POD_ANNOTATIONS, "Node": objects.NODE_ANNOTATIONS}.items():
        for key, unit, most in (
            (k, u, n) for k in keys for u in objects.UNITS for n in (16_000, objects.MAX_TEXT)
        ):
            yield (
                f"{key} of {unit!r} x {most:,}",
                lambda n, a=(kind, key, unit): objects.annotated(*a, n),
                most,
            )


def check_growth():
    rows = []
    for name, make, most in growing_inputs():
        large, small = (seconds_to_read(make(max(size, 1))) for size in (most, most // GROWTH))
        rows.append((large / max(small, MIN_SECONDS / GROWTH), large, name))
    print(f"{len(rows):,} inputs, each at two sizes.")
    for title, (ratio, seconds, name) in {
        "Steepest": max(rows),
        "Slowest": max(rows, key=lambda r: r[1]),
    }.items():
        print(f"{title}: {name}: {1000 * seconds:.0f} ms, {ratio:.1f} times that of 1/{GROWTH} of the input")
    if max(rows)[0] > MAX_RATIO:
        sys.exit("a parser is worse than linear")


def is_valid(api, obj):
    options = {"headers": {"Content-Type": "application/json"}, "params": {"dryRun": "All"}}
    obj = obj | {"spec": {key: value for key, value in obj["spec"].items() if key != "priority"}}
    try:
        api.send("POST", path_of(obj["kind"], "default"), content=objects.as_json(obj), **options)
    except ApiError:
        return False
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2000)
    parser.add_argument("--first-seed", type=int, default=1000)
    args = parser.parse_args()
    logging.basicConfig(handlers=[RaiseOnLog(logging.ERROR)])
    gc.disable()  # as `serve` does
    gc.freeze()
    check_growth()
    gc.enable()
    valid = 0
    with bed.control_plane() as plane:
        for seed in range(args.first_seed, args.first_seed + args.seeds):
            try:
                trial.run(obj := trial.generated(seed), recheck=seed % 2 == 0)
            except Exception as error:
                error.add_note(f"seed {seed}")
                raise
            valid += is_valid(plane.api, obj)
    print(f"{args.seeds:,} objects harmed nothing else. The API server accepts {valid:,} of them.")


if __name__ == "__main__":
    main()
