"""Peak private memory that a fit adds, each case in a process of its own (Linux)."""

import multiprocessing
import tempfile
import threading
import time
from pathlib import Path

import common
import numpy as np
import psutil
from sklearn.pipeline import make_pipeline

from sklearn_bno import BNORegressor, WindowTransformer, make_windows

GRID = (128, 256)


def added_gigabytes(work):
    """Pages that map a file are the system's to drop, and are not counted."""
    process, done = psutil.Process(), threading.Event()

    def private():
        memory = process.memory_info()
        return memory.rss - memory.shared

    samples = [private()]

    def watch():
        while not done.wait(0.005):
            samples.append(private())

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    work()
    done.set()
    return {"added GB": (max(samples) - samples[0]) / 1e9, "seconds": time.perf_counter() - start}


def paper_step():
    X, y = make_windows(common.noisy_waves(30, GRID))
    model = BNORegressor(
        architecture="paper", n_layers=2, max_epochs=1, validation_fraction=0, verbose=0
    )
    return added_gigabytes(lambda: model.fit(X, y))


def in_memory(frames, shape):
    record = common.noisy_waves(frames, shape)
    return added_gigabytes(lambda: BNORegressor(max_epochs=1, verbose=0).fit(*make_windows(record)))


def on_disk(gigabytes, frame):
    """Fit a memory map whose frames have their channels last."""
    block = common.noisy_waves(50, frame)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "record"
        with path.open("wb") as file:
            for _ in range(round(gigabytes * 1e9 / block.nbytes)):
                block.tofile(file)
        record = np.memmap(path, np.float32, "r").reshape(-1, *frame)
        model = make_pipeline(
            WindowTransformer(channel_axis=-1), BNORegressor(max_time=20, verbose=0)
        )
        return added_gigabytes(lambda: model.fit(record))


if __name__ == "__main__":
    parser = common.parser(__doc__, record=False)
    parser.add_argument("--gigabytes", type=float, nargs="+", default=[1, 8])
    args = parser.parse_args()
    cases = {"paper, 2 layers, batch 10": (paper_step,)}
    cases |= {
        f"{n} x {shape}": (in_memory, n, shape)
        for n, shape in ((200, (32, 64)), (2000, (32, 64)), (200, (100, 205)))
    }
    cases |= {
        f"{size:g} GB memmap of {frame}": (on_disk, size, frame)
        for frame in ((512, 512, 3), (64, 64, 64, 3))
        for size in args.gigabytes
    }
    context = multiprocessing.get_context("spawn")
    with context.Pool(1, common.use_threads, (args.threads,), maxtasksperchild=1) as pool:
        rows = {name: pool.apply(function, rest) for name, (function, *rest) in cases.items()}
        pool.close()
        pool.join()
    common.show("Memory", [{"case": name, **row} for name, row in rows.items()])
