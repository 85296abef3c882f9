"""Does reading take linear time? 10,000 rows against 100,000, with pandas beside us.

    python benchmarks/reading.py [--json]

Each reading runs in a fresh process, so the peak memory is its own; it includes the interpreter
and the imports, which the time leaves out. pandas only parses the file, while voirdire also
checks it and builds rows. Exits with 1 if ten times the rows take us over 12 times as long.
"""

import argparse
import csv
import json
import multiprocessing
import platform
import random
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sized
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

GROWTH = 10
TARGET_RATIO = 12
WORDS = ("the", "judge", "reads", "a", "café", "menu,", '"twice"', "and", "scores", "it.\n")


@dataclass(frozen=True)
class Reading:
    rows: int
    file_mb: float
    seconds: float
    peak_mb: float


@dataclass(frozen=True)
class Comparison:
    format: str
    reader: str
    small: Reading
    large: Reading
    ratio: float


def make_records(count: int) -> Iterator[dict[str, object]]:
    generator = random.Random(0)
    for number in range(count):
        yield {
            "id": f"r{number}",
            "prompt": " ".join(generator.choices(WORDS, k=25)),
            "response": " ".join(generator.choices(WORDS, k=80)),
            "score": generator.randint(1, 5),
            "reference": " ".join(generator.choices(WORDS, k=5)),
        }


def write_file(path: Path, count: int) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".jsonl":
            file.writelines(f"{json.dumps(record)}\n" for record in make_records(count))
        else:
            writer = csv.DictWriter(file, list(next(make_records(1))))
            writer.writeheader()
            writer.writerows(make_records(count))


def load_reader(reader: str, suffix: str) -> Callable[[Path], Sized]:
    if reader == "voirdire":
        from voirdire.data.files.reader import read_rows

        return read_rows
    import pandas as pd

    if suffix == ".jsonl":
        return lambda path: pd.read_json(path, lines=True, dtype=False)
    return lambda path: pd.read_csv(path, dtype=str, keep_default_na=False)


def read_once(reader: str, path: Path) -> Reading:
    read = load_reader(reader, path.suffix)
    start = time.perf_counter()
    rows = read(path)
    seconds = time.perf_counter() - start
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return Reading(len(rows), path.stat().st_size / 1e6, seconds, peak / 1e6)


def fastest(reader: str, path: Path, repeats: int) -> Reading:
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, mp_context=context, max_tasks_per_child=1) as pool:
        readings = [pool.submit(read_once, reader, path).result() for _ in range(repeats)]
    return min(readings, key=lambda reading: reading.seconds)


def compare(rows: int, repeats: int) -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as folder:
        for suffix in ("csv", "jsonl"):
            files = {count: Path(folder, f"{count}.{suffix}") for count in (rows, rows * GROWTH)}
            for count, path in files.items():
                write_file(path, count)
            for reader in ("voirdire", "pandas"):
                small, large = (fastest(reader, path, repeats) for path in files.values())
                if [small.rows, large.rows] != list(files):
                    raise RuntimeError(f"{reader} did not read every row of the {suffix} files.")
                yield Comparison(suffix, reader, small, large, large.seconds / small.seconds)


def print_table(comparisons: list[Comparison]) -> None:
    print("format reader        rows  file MB  seconds  peak MB  ratio")
    for item in comparisons:
        for reading, ratio in ((item.small, ""), (item.large, f"{item.ratio:7.1f}")):
            print(
                f"{item.format:6} {item.reader:8} {reading.rows:9,} {reading.file_mb:8.1f} "
                f"{reading.seconds:8.3f} {reading.peak_mb:8.0f}{ratio}"
            )


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, default=10_000, help="rows in the smaller file")
    parser.add_argument("--repeats", type=int, default=5, help="the fastest of these counts")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    options = parser.parse_args()
    comparisons = list(compare(options.rows, options.repeats))
    met = all(item.ratio <= TARGET_RATIO for item in comparisons if item.reader == "voirdire")
    if options.json:
        report = {
            "python": platform.python_version(),
            "machine": platform.machine(),
            "target_ratio": TARGET_RATIO,
            "met": met,
            "comparisons": [asdict(item) for item in comparisons],
        }
        print(json.dumps(report, indent=2))
    else:
        print_table(comparisons)
        print(f"Target, a ratio of at most {TARGET_RATIO}: {'met' if met else 'missed'}.")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
