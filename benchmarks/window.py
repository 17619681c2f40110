"""How soon the window answers, and its longest pause meanwhile. It needs a display, such as xvfb-run gives."""

import argparse
import shutil
import statistics
import sys
import time
from itertools import pairwise
from pathlib import Path

from PySide6.QtCore import QEventLoop, Qt, QTimer

from benchmarks.timing import TRTSTUDIO, medians, report, scratch, timed
from trtstudio.gui.app import make_app
from trtstudio.gui.window import MainWindow

# Both processes end once the event loop has shown and painted the window.
UNTIL_PAINTED = """
import os
from PySide6.QtWidgets import QApplication
def until_painted(app):
    while not any(window.isExposed() for window in app.topLevelWindows()):
        app.processEvents()
    app.processEvents()
    os._exit(0)
QApplication.exec = until_painted
"""
EMPTY = "from PySide6.QtWidgets import QMainWindow; app = QApplication(); w = QMainWindow(); w.resize(1264, 672); "
EMPTY += "w.show(); app.exec()"
OURS = "from trtstudio.cli.main import main; main([])"


def waited(action, is_done):
    """The seconds until `is_done`, and the longest time for which the event loop stood still."""
    loop, timer = QEventLoop(), QTimer(interval=2, timerType=Qt.TimerType.PreciseTimer)
    ticks = [time.perf_counter()]

    def tick():
        ticks.append(time.perf_counter())
        if is_done():
            loop.quit()

    timer.timeout.connect(tick)
    action()
    timer.start()
    loop.exec()
    timer.stop()
    return ticks[-1] - ticks[0], max(later - earlier for earlier, later in pairwise(ticks))


def show(title, *runs):
    seconds, pause = statistics.median(run[0] for run in runs), max(run[1] for run in runs)
    report(title, f"{seconds * 1000:.0f} ms, longest pause {pause * 1000:.0f} ms")


def opened_window():
    window = MainWindow(out="out")
    window.show()
    # A user takes a second to drop something.
    dropped = time.monotonic() + 1
    waited(lambda: None, lambda: time.monotonic() > dropped)
    show("The panes appear", waited(lambda: window.workbench, lambda: window.workbench.document.runtime))
    return window


def folder(path):
    window = opened_window()
    pane, count = window.workbench.files, len(list(Path(path).iterdir()))

    def is_listed(files):
        return pane.tree.is_settled and sum(len(group.files) for group in pane.tree.groups.values()) == files

    def is_audited():
        return (
            len(pane.audited) == count and pane.tree.is_settled and all(g.row.badge for g in pane.tree.groups.values())
        )

    show(f"{count:,} files listed", waited(lambda: window.open_paths(path), lambda: is_listed(count)))
    show("Then every verdict shown", waited(lambda: None, is_audited))
    profile, runs = next(Path(path).glob("*.profile")), []
    for n in range(10):
        copy = profile.with_name(f"new_{n}_0_sm90.profile")
        count += 1
        runs.append(waited(lambda copy=copy: shutil.copy(profile, copy), lambda count=count: is_listed(count)))
        runs[-1] = runs[-1][0], max(runs[-1][1], waited(lambda: None, is_audited)[1])
    show("A new file shown, median of 10", *runs)
    show("Filtered", waited(lambda: pane.filter.setText("new_"), lambda: is_listed(10)))
    window.close()


def model(path):
    window = opened_window()
    bench, name = window.workbench, Path(path).name
    document = bench.document
    show(f"{name}: shown", waited(lambda: window.open_paths(path), lambda: document.model))
    show(f"{name}: then its files predicted", waited(lambda: None, lambda: document.plan))
    old, changed = document.plan, document.settings.with_options({"nv_max_workspace_size": "1GiB"})
    show(f"{name}: an option changed", waited(lambda: document.change(changed), lambda: document.plan is not old))
    window.close()


def log(lines):
    window = opened_window()
    builds, lines = window.workbench.builds, [f"[TRT] [V] Tactic {n} timed: {'x' * 90}" for n in range(int(lines))]
    view = builds.log
    builds.tabs.setCurrentWidget(view)
    show(f"{len(lines):,} log lines", waited(lambda: view.follow(lines), lambda: view.text.blockCount() == len(lines)))
    last = f"Tactic {len(lines) - 1} "
    show("Searched", waited(lambda: view.search.setText(last), lambda: last in view.text.toPlainText()))
    form = window.workbench.form
    show("Options searched", waited(lambda: form.search.setText("e"), lambda: not form.next_slice.isActive()))
    window.close()


def part(*arguments):
    """In a process of its own, so that each starts cold and has its own peak memory."""
    run = timed(sys.executable, "-m", "benchmarks.window", *arguments)
    print(run.output, end="")
    return run


def launch():
    ours, empty = medians([(sys.executable, "-c", UNTIL_PAINTED + code) for code in (OURS, EMPTY)], rounds=61)
    report("Launch", f"{ours.seconds:.3f} s against {empty.seconds:.3f} s: {ours.seconds / empty.seconds:.2f}x")


def everything():
    from benchmarks import large_models
    from tests import models

    timed(*TRTSTUDIO, "doctor")
    launch()
    for title, size in {"30 kB": 30_000, "2 GB": 2 * 10**9}.items():
        run = part("folder", large_models.cache_folder(title, 10_000, size))
        report(f"Peak memory with engines of {title}", f"{run.peak_megabytes:.0f} MB")
    for path in (models.minilm(), large_models.long("long.onnx", 100_000), large_models.external("external.onnx", 10)):
        part("model", path)
    part("log", 100_000)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=("folder", "model", "log"), help="one part alone")
    parser.add_argument("subject", nargs="?", help="its folder, model or number of lines")
    args = parser.parse_args()
    if args.part:
        app = make_app()
        {"folder": folder, "model": model, "log": log}[args.part](args.subject)
    else:
        with scratch():
            everything()
