"""Sorted attributes for a kind whose parameters cannot be put in order after training, as their layout is its own."""

from dataclasses import replace

import numpy as np

from jcrf.kinds._job import Job, Reuse


def with_sorted_attributes(job: Job) -> Job:
    """The same job, with attribute ids that tell nothing of the order of the training text."""
    from scipy.sparse import csr_array

    def renumbered(matrix: csr_array, old_ids: np.ndarray) -> csr_array:
        new_ids = np.argsort(old_ids).astype(matrix.indices.dtype)
        return csr_array((matrix.data, new_ids[matrix.indices], matrix.indptr), matrix.shape)

    inputs = job._numbers.inputs
    vocabulary, old_ids = job.vocabulary.sorted()
    inputs = inputs._replace(matrix=renumbered(inputs.matrix, old_ids))
    if vocabulary.transitions is not None and inputs.steps is not None:
        transitions, old_ids = vocabulary.transitions.sorted()
        vocabulary = replace(vocabulary, transitions=transitions)
        inputs = inputs._replace(steps=renumbered(inputs.steps, old_ids))
    numbers = job._numbers._replace(vocabulary=vocabulary, inputs=inputs)
    job = replace(job, cache=Reuse())
    job.cache("features", job._features_key, lambda: numbers)
    return job
