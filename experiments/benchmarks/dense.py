"""The fully connected CRF beside pydensecrf2, on a photograph of 375 x 500 pixels with 21 labels.

The unaries are smooth random blobs with noise at each pixel. Both get the kernels and rewards of pydensecrf's example.
"""

import resource
from functools import partial

import jax
import numpy as np
from pydensecrf.densecrf import DenseCRF2D
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_sample_image

from experiments.benchmarks.timing import race, ratio, span, timed
from experiments.tables import print_table
from jcrf import dense

ROWS = 375
COLUMNS = 500
LABELS = 21
ITERATIONS = 5
PHOTOGRAPHS = ["china.jpg", "flower.jpg"]


def problem(name):
    rng = np.random.default_rng(0)
    blobs = gaussian_filter(rng.standard_normal((ROWS, COLUMNS, LABELS), np.float32), (15, 15, 0))
    unaries = 2 * blobs / blobs.std() + rng.standard_normal(blobs.shape, np.float32)
    return np.array(load_sample_image(name)[:ROWS, :COLUMNS]), unaries


def build_jcrf(image):
    smooth = dense.kernel(dense.position_features(image.shape[:2], 3))
    edges = dense.kernel(dense.bilateral_features(image, 80, 13))
    return [(smooth, 3.0), (edges, 10.0)]


def build_peer(image, energies):
    model = DenseCRF2D(COLUMNS, ROWS, LABELS)
    model.setUnaryEnergy(energies)
    model.addPairwiseGaussian(sxy=3, compat=3)
    model.addPairwiseBilateral(sxy=80, srgb=13, rgbim=image, compat=10)
    return model


def row(name, compiled):
    image, unaries = problem(name)
    energies = np.ascontiguousarray(-unaries.reshape(-1, LABELS).T)
    our_build, their_build = race(partial(build_jcrf, image), partial(build_peer, image, energies), turn=0)
    ours, theirs = race(
        partial(compiled, unaries, our_build.answer), partial(their_build.answer.inference, ITERATIONS), rounds=5
    )
    labels = np.array(theirs.answer).argmax(0).reshape(ROWS, COLUMNS)
    agreement = (ours.answer.argmax(-1) == labels).mean()
    assert agreement >= 0.99, f"the labels agree at only {agreement:.2%} of the pixels"
    times = (span(each.rounds, 2) for each in (our_build, their_build, ours, theirs))
    return [name, *times, ratio(theirs.rounds, ours.rounds), f"{agreement:.3%}"]


def main():
    image, unaries = problem(PHOTOGRAPHS[0])
    run = jax.jit(partial(dense.mean_field, iterations=ITERATIONS))
    pairwise = build_jcrf(image)
    compiled, compiling = timed(lambda: run.lower(unaries, pairwise).compile())  # one program for all the photographs
    jax.block_until_ready(compiled(unaries, pairwise))
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024e-6
    print(f"jcrf compiles in {compiling:.1f} s, and the process has peaked at {megabytes:.0f} MB")
    header = ["Photograph", "Build, s: jcrf", "pydensecrf2", "Run, s: jcrf", "pydensecrf2", "Speed-up", "Equal labels"]
    print_table(header, (row(name, compiled) for name in PHOTOGRAPHS))


if __name__ == "__main__":
    main()
