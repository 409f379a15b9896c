"""The base of every analysis's settings."""

from __future__ import annotations

from pydantic import BaseModel, ConfigDict, NonNegativeInt


class Section(BaseModel):
    """A table of a pipeline file. Unknown keys and values of the wrong type are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Pipeline(Section):
    """The top level of a pipeline file. An analysis adds its own keys in a subclass named `Settings`."""

    analysis: str = "model"
    title: str = ""
    description: str = ""
    seed: NonNegativeInt = 1
