"""Time things side by side, and print the result as Markdown."""

import gc
import multiprocessing
from math import inf
from statistics import geometric_mean
from time import perf_counter


def race(*runs, rounds=5, budget=12.0):
    """The best time and the last result of each function. They take turns, so that a slow
    spell of the machine hits all alike; a function that has used up `budget` seconds sits out."""
    best, spent, results = [inf] * len(runs), [0.0] * len(runs), [None] * len(runs)
    for _ in range(rounds):
        for index, run in enumerate(runs):
            if spent[index] < budget:
                results[index] = None
                gc.collect()
                start = perf_counter()
                results[index] = run()
                elapsed = perf_counter() - start
                best[index], spent[index] = min(best[index], elapsed), spent[index] + elapsed
    return best, results


def within(patience, run, extract=lambda result: result):
    """The best time and the result, or Nones. In a process of its own, which can be killed."""

    def work():
        (time,), (result,) = race(run, budget=2)
        sender.send((time, extract(result)))

    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    answer = receiver.recv() if receiver.poll(patience) else (None, None)
    process.kill()
    process.join()
    return answer


def require(holds, what):
    if not holds:
        raise SystemExit(f"The results differ, so no time counts: {what}")


def duration(seconds):
    units = (("s", 1), ("ms", 1e-3), ("µs", 1e-6))
    unit, size = next((pair for pair in units if seconds >= pair[1]), ("ns", 1e-9))
    value = seconds / size
    return f"{value:,.{(value < 100) + (value < 10)}f} {unit}"


def times(ratio):
    return f"{ratio:,.{0 if ratio >= 100 else 1 if ratio >= 3 else 2}f}x"


def mean_times(ratios):
    return times(geometric_mean(ratios))


def table(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
