from analysis import embedding
from analysis.arrays import pack, unpack
from studies.core.errors import Refusal
from studies.methods.embedding.parameters import EmbeddingParameters
from studies.models import Embedding
from studies.runs import regressions
from studies.runs.learner import Arrays, Learner, Lesion


def require_extra() -> None:
    if not embedding.installed():
        raise Refusal('The embedding method needs its extra. In the project\'s folder, run: pip install ".[embedding]"')


def encoder_of(model: str) -> embedding.Encoder:
    require_extra()
    try:
        return embedding.encoder(model)
    except (OSError, ValueError) as error:
        raise Refusal(f"The model {model} cannot be loaded: {str(error)[:300]}") from None


def key_of(model: str) -> str:
    """Of its stored features."""
    return f"{embedding.VERSION}-{encoder_of(model).fingerprint}"


def describe(lesion: Lesion, p: EmbeddingParameters) -> Arrays:
    place = lesion.place
    where = {"border_id": place.border_id, "pixel_hash": place.pixel_hash, "model": key_of(p.model)} if place else {}
    if where and (stored := Embedding.objects.filter(**where).values_list("vector", flat=True).first()):
        return unpack(stored)
    features = encoder_of(p.model).features(*lesion.pixels)
    if where:
        lesion.new_rows.append(Embedding(vector=pack(features, compress=False), **where))
    return features


LEARNER: Learner[EmbeddingParameters] = Learner(
    describe=describe,
    fit=regressions.fit,
    predict=regressions.predict,
    needs=lambda p: {"pretrained weights": key_of(p.model)},
)
