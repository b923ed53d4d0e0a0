"""`chain_crf` with `train.fine_tune`: the encoder and the CRF are trained together, by minibatches.

What comes out is an ordinary chain CRF, whose last featuriser is the new encoder.
"""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jcrf import chain, encoders
from jcrf._config import Config
from jcrf._errors import InputError
from jcrf.data._internal import Sets
from jcrf.encoders._internal import Batches, load_with_reading, passages_of
from jcrf.features._internal import pad
from jcrf.fitted._featurisers import FINE_TUNED_CONTEXT, FineTuned, context_for, words_of
from jcrf.fitted._log_linear import params_for, pruned
from jcrf.fitted._model import Model
from jcrf.fitted._weights import count_active
from jcrf.kinds import _chain_crf, _defaults
from jcrf.kinds._job import Fitted, Job, digest, hashed
from jcrf.kinds._kind import NOT_FOR_EVERY_KIND
from jcrf.models import chain_crf
from jcrf.training._internal import Group, choose_devices, network_problem, planned_batches

DEFAULTS: Any = {"optimizer": "adam", "batch_size": 16, "epochs": 3, "learning_rate": 0.01, "clip_norm": 1.0}
RATE_TIMES_WIDTH = 0.0384
"""The encoder's learning rate is by default 1e-4 for MiniLM's width, and 5e-5 for that of the base models."""


class Batch(NamedTuple):
    pieces: Any
    places: Any
    """[rows, length]: for each vector that the pieces give, its token's place in [sequences * time]."""
    shares: Any
    """[rows, length]: its weight in that token's vector."""
    inputs: Any
    step_inputs: Any
    allowed: Any
    """[sequences, time, states]: the gold state, or those of a partial label."""
    weights: Any


@dataclass(frozen=True)
class _Loss:
    encoder: encoders.Encoder
    precision: Any
    """That of the encoder's layers, where it is not the weights' own."""

    def __call__(self, params: Any, batch: Batch, key: Any) -> jax.Array:
        layers = params["encoder"]["layers"]
        layers = layers if self.precision is None else jax.tree.map(lambda leaf: leaf.astype(self.precision), layers)
        vectors = encoders.apply(self.encoder, params["encoder"] | {"layers": layers}, batch.pieces, key=key)
        emissions = _emissions(params["head"], vectors, batch.places, batch.shares, batch.allowed.shape[:2])
        return _crf_loss(params["crf"], emissions, batch._replace(pieces=None, places=None, shares=None))


# Apart, so that the CRF is not compiled again for each number of rows.
@partial(jax.jit, static_argnames="shape")
def _emissions(
    head: jax.Array, vectors: jax.Array, places: jax.Array, shares: jax.Array, shape: tuple[int, int]
) -> jax.Array:
    scores = jax.lax.collapse(vectors @ head * shares[..., None], 0, 2)
    return jax.ops.segment_sum(scores, places.ravel(), shape[0] * shape[1]).reshape(*shape, -1)


@jax.jit
def _crf_loss(crf: chain_crf.Params, emissions: jax.Array, batch: Batch) -> jax.Array:
    scores = chain_crf.potentials(crf, batch.inputs, step_inputs=batch.step_inputs)
    scores = replace(scores, emissions=scores.emissions + emissions)
    free, gold = chain.log_partition(chain.restrict(scores, jnp.stack([jnp.ones_like(batch.allowed), batch.allowed])))
    return batch.weights @ (free - gold)


def fit(job: Job) -> Fitted:
    train, vocabulary, (encoder, published) = job.config.train, job.vocabulary, _load(job)
    is_cpu = jax.default_backend() == "cpu"  # where one device has all the cores, and bfloat16 is slower
    devices = choose_devices(train.devices, 0 if is_cpu else 1e9)
    batches = Batches(encoder, words_of(job.corpus), len(devices), _passages(job))
    table = np.asarray(published["embeddings"]["pieces"])
    if not is_cpu:
        batches.plan(planned_batches(job.seed, len(job.corpus), train.batch_size, train.epochs, train.max_steps))

    def with_table(params: Any, table: np.ndarray) -> Any:
        return params | {"embeddings": params["embeddings"] | {"pieces": table}}

    def model_of(params: Any) -> Model:
        whole, crf = table.copy(), params["crf"]._asdict()
        whole[batches.used] = params["encoder"]["embeddings"]["pieces"]
        weights = with_table(params["encoder"], whole)
        tuned = FineTuned(encoder.checksum, encoder.width, asdict(encoder), weights, _context(job))
        crf["weights"] = np.insert(crf["weights"], vocabulary.dimensions, params["head"], axis=0)
        return job.model(crf, vocabulary=vocabulary.with_featurisers(tuned))

    # The pieces that training never sees have no gradient, so they are left out. They can be most of the weights.
    encoder_rate = train.encoder_learning_rate or RATE_TIMES_WIDTH / encoder.width
    zeros: Any = params_for(vocabulary, len(job.states), np.float32)
    groups = {
        "encoder": Group(with_table(published, table[batches.used]), encoder_rate / (train.learning_rate or 1)),
        "head": Group(np.zeros((encoder.width, len(job.states)), np.float32)),
        "crf": Group(chain_crf.Params(**zeros), is_penalised=True),
    }
    loss = _Loss(encoder, None if is_cpu else jnp.bfloat16)
    problem = network_problem(loss, groups, len(job.corpus), _batcher(job, batches), devices, job.seed)
    result = job._solve(problem, model_of)
    fitted = job._fitted(pruned(model_of(result.params)), result)
    fitted.sizes["active_weights"] += count_active(result.params["encoder"])
    return fitted


def _batcher(job: Job, batches: Batches) -> Any:
    """From some sequences to their `Batch`, which has one of a few shapes."""
    _, inputs, targets, weights = job._numbers
    count = batches.rounded(min(job.config.train.batch_size, len(weights)))
    slots = [each is not None and np.diff(each.indptr).max(initial=0) for each in (inputs.matrix, inputs.steps)]

    def batch(sequences: np.ndarray) -> Batch:
        pieces, words, shares, time = batches.of(sequences)
        some = inputs.take(sequences)
        mask = np.arange(time) < np.pad(some.lengths, (0, count - len(sequences)))[:, None]

        def spread(of_tokens: np.ndarray, width: tuple[int, ...] = ()) -> np.ndarray:
            array: Any = np.zeros((*mask.shape, *(width or of_tokens.shape[1:])), of_tokens.dtype)
            array[(mask, *map(slice, of_tokens.shape[1:]))] = of_tokens
            return array

        def attributes(matrix: Any, vectors: Any, width: int) -> Any:
            found = pad(matrix, np.array(matrix.shape[:1]), vectors)
            return type(found)(spread(found.ids[0], (width,)), spread(found.values[0], (width,)), mask)

        return Batch(
            pieces,
            np.append(np.flatnonzero(mask), -1)[words].astype(np.int32),
            shares,
            attributes(some.matrix, some.vectors, job.vocabulary.dimensions + slots[0]),
            None if some.steps is None else attributes(some.steps, None, slots[1]),
            spread(targets.sets[targets.ids[inputs.tokens_of(sequences)]]),
            np.pad(weights[sequences], (0, count - len(sequences))).astype(np.float32),
        )

    return batch


def _load(job: Job) -> tuple[encoders.Encoder, Any]:
    name = str(job.config.features.encoder)
    reading = job.config.features.encoder_reading
    return job.cache("encoder", (name, reading), partial(load_with_reading, name, None, reading))


def _context(job: Job) -> int:
    return context_for(job.config.features.encoder_context, FINE_TUNED_CONTEXT, job.corpus)


def _passages(job: Job) -> list[range]:
    return passages_of(_load(job)[0], words_of(job.corpus), job.corpus.marked_documents, _context(job))


def _digest(job: Job) -> str:
    """Where each sentence is read alone, it is what checkpoints from before document context hold."""
    joined = [passage for passage in _passages(job) if len(passage) > 1]
    return hashed((digest(job), _load(job)[0].checksum, words_of(job.corpus), *joined))


def _defaults_for(config: Config, sets: Sets) -> dict[str, Any]:
    """The usual recipe, for the keys that are not given: Adam, with a warm-up over a tenth of the steps."""
    given = config.train.model_dump(exclude_unset=True, exclude_none=True)
    if config.train.init is not None:
        raise InputError(
            "train.init: fine-tuning cannot start from a model; remove train.fine_tune to train that model's CRF on "
            "its encoder as it is, or name features.encoder in place of train.init"
        )
    if config.features.encoder is None:
        raise InputError("train.fine_tune needs features.encoder: the encoder to train")
    if given.get("optimizer") == "lbfgs" or given.get("l1"):
        raise InputError("train.fine_tune needs a minibatch optimizer, such as adam, and so takes no train.l1")
    train = DEFAULTS | given
    steps = min(train["epochs"] * -(-len(sets.train) // train["batch_size"]), train.get("max_steps", np.inf))
    train = {"warmup_steps": steps // 10, "l1": 0} | train
    return _defaults.of_features(config, sets) | {f"train.{key}": value for key, value in train.items()}


KIND = replace(
    _chain_crf.KIND,
    fit=fit,
    _honours=("model.constraints", "train.devices", "train.init"),
    _refuses=(*NOT_FOR_EVERY_KIND, "features.pairs"),
    _losses=(),
    _defaults=_defaults_for,
    _digest=_digest,
)
