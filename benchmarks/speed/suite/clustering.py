"""Method cnn's clustering beside FAISS's, on the same points for the same iterations."""

import time
from collections.abc import Iterator

import numpy as np

from cbedge.benchmarks.speed.suite import Row, Setting
from cbedge.codebooks.cnn.delay_window import choose_window
from cbedge.codebooks.cnn.kmeans import kmeans
from cbedge.codebooks.samples import Samples
from cbedge.runtime import open_channels
from cbedge.runtime.schemes.cnn import delay_angle


def measure(setting: Setting) -> Iterator[Row]:
    import faiss

    rng, count = np.random.default_rng(0), 1 << setting.bits
    channels = open_channels(setting.channels("train", setting.samples, (128, 32)))
    samples = Samples(channels, np.arange(len(channels)))
    first_tap, _ = choose_window(samples, rng)
    planes = samples.map(lambda h: delay_angle(h, first_tap).astype(np.float32), "2D-DFT")
    points = planes.reshape(len(planes), -1)

    def row(name: str, start: float, distortion: list[float]) -> Row:
        return {
            f"{points.shape[0]}x{points.shape[1]} into {count}": name,
            "seconds": time.perf_counter() - start,
            "iterations": len(distortion),
            "distortion": distortion[-1],
        }

    for seeding in ("kmeans++", "random"):
        start = time.perf_counter()
        distortion = kmeans(points, count, seeding, rng).distortion
        yield row(f"cbedge, {seeding}", start, distortion)
    start = time.perf_counter()
    rival = faiss.Kmeans(points.shape[1], count, niter=len(distortion), min_points_per_centroid=1)
    rival.train(points)
    yield row("FAISS, random", start, (np.array(rival.obj) / len(points)).tolist())
