"""`chain_crf` with `train.fine_tune`: the encoder and the CRF are trained together, by minibatches.

What comes out is an ordinary chain CRF, whose last featuriser is the new encoder.
"""

from __future__ import annotations

from dataclasses import asdict, replace
from math import ceil
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from jcrf.fitted import FineTuned, LinearAnswers, Model, params_for, pruned
from jcrf.kinds import Fitted, InputError, Job, Kind, Sets, feature_defaults
from jcrf.kinds._built_in import chain_crf
from jcrf.models.chain_crf import Params
from jcrf.training import planned_batches
from jcrf.training.chains import Examples
from jcrf.training.fine_tuning import Loss, PieceBatches, batches_of

if TYPE_CHECKING:
    from jcrf.kinds import Config

RECIPE = {"batch_size": 16, "epochs": 3, "learning_rate": 0.01, "clip_norm": 1.0, "l1": 0}
RATE_TIMES_WIDTH = 0.0384
"""The encoder's learning rate is by default 1e-4 for MiniLM's width, and 5e-5 for that of the base models."""


def fit(job: Job) -> Fitted:
    train = job.config.train
    data = job.training_set()
    encoder, published, sentences, passages, context = job.pretrained()
    devices = job.devices
    is_cpu = jax.default_backend() == "cpu"
    pieces = PieceBatches(encoder, sentences, len(devices), passages)
    if not is_cpu:
        pieces.plan(planned_batches(job.seed, len(sentences), train.batch_size, train.epochs, train.max_steps))
    examples = Examples(data.inputs, data.targets.ids, data.targets.sets, data.weights)

    # The pieces that training never sees have no gradient, so they are left out. They can be most of the weights.
    table = np.asarray(published["embeddings"]["pieces"])
    zeros: Any = params_for(data.vocabulary, len(job.states), np.float32)
    start = {
        "encoder": _with_table(published, table[pieces.used]),
        "head": np.zeros((encoder.width, len(job.states)), np.float32),
        "crf": Params(**zeros),
    }

    def to_model(params: PyTree) -> Model:
        whole_table = table.copy()
        whole_table[pieces.used] = params["encoder"]["embeddings"]["pieces"]
        weights = _with_table(params["encoder"], whole_table)
        tuned = FineTuned(encoder.checksum, encoder.width, asdict(encoder), weights, context)
        crf = params["crf"]._asdict()
        crf["weights"] = np.insert(crf["weights"], data.vocabulary.dimensions, params["head"], axis=0)
        return job.model(crf, vocabulary=data.vocabulary.with_featurisers(tuned))

    encoder_rate = train.encoder_learning_rate or RATE_TIMES_WIDTH / encoder.width
    fitted = job.minimize(
        Loss(encoder, None if is_cpu else jnp.bfloat16),  # on a CPU, bfloat16 is slower
        start,
        batches_of(examples, pieces, train.batch_size, devices),
        to_model=to_model,
        penalised={"encoder": False, "head": False, "crf": True},
        rates={"encoder": encoder_rate / (train.learning_rate or 1), "head": 1, "crf": 1},
        jit=not is_cpu,  # on a CPU, layers that share one compilation run no slower
    )
    return replace(fitted, model=pruned(fitted.model))


def _with_table(params: PyTree, table: PyTree) -> PyTree:
    return params | {"embeddings": params["embeddings"] | {"pieces": table}}


def optimizer(config: Config) -> str:
    train = config.train
    name = train.optimizer if "optimizer" in train.model_fields_set else "adam"
    if name == "lbfgs" or train.l1:
        raise InputError("train.fine_tune needs a minibatch optimizer, such as adam, and so takes no train.l1")
    return name


def defaults(config: Config, sets: Sets) -> dict[str, Any]:
    """The usual recipe, for the keys that are not given, with a warm-up over a tenth of the steps."""
    if config.train.init is not None:
        raise InputError(
            "train.init: fine-tuning cannot start from a model; remove train.fine_tune to train that model's CRF on "
            "its encoder as it is, or name features.encoder in place of train.init"
        )
    if config.features.encoder is None:
        raise InputError("train.fine_tune needs features.encoder: the encoder to train")
    train = RECIPE | config.train.model_dump(exclude_unset=True, exclude_none=True)
    steps = train["epochs"] * ceil(len(sets.train) / train["batch_size"])
    train.setdefault("warmup_steps", min(steps, train.get("max_steps", steps)) // 10)
    return feature_defaults(config, sets) | {f"train.{key}": value for key, value in train.items()}


def digest(job: Job) -> object:
    """Passages of one sentence are left out, as they were before encoders read documents."""
    encoder, _, sentences, passages, _ = job.pretrained()
    return job.digest(), encoder.checksum, sentences, *(passage for passage in passages if len(passage) > 1)


KIND = Kind(
    fit,
    LinearAnswers,
    reads=("train.devices", "train.init"),
    optimizer=optimizer,
    defaults=defaults,
    digest=digest,
    inspect=chain_crf.KIND.inspect,
    weights=chain_crf.KIND.weights,
)
