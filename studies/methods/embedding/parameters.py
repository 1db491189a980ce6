from typing import TypeAlias

from pydantic import Field

from studies.runs.context import RunContext
from studies.runs.parameters import Parameters, Seed


class EmbeddingParameters(Parameters):
    model: str = Field("facebook/dinov2-small", description="A model on Hugging Face, or a folder on the workers.")
    seed: Seed = 0


Context: TypeAlias = RunContext[EmbeddingParameters]
