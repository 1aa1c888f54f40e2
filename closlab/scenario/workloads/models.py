"""The models that a `training` job knows by name, and the keys of a user's own."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from closlab.settings.base import Auto, Count, Maybe, SettingError, Settings, Whole

_SUFFIXES = {"": 1, "K": 10**3, "M": 10**6, "B": 10**9, "T": 10**12}


def _parameters(given: Any) -> Any:
    match = isinstance(given, str) and re.fullmatch(
        r"(\d+\.?\d*(?:E\+?\d\d?)?) ?([KMBT]?)", given.strip().upper()
    )
    return round(float(match[1][:40]) * _SUFFIXES[match[2]]) if match else given


Parameters = Annotated[Count, Field(le=10**15), BeforeValidator(_parameters)]
Layers = Annotated[Count, Field(le=1000)]
Width = Annotated[Count, Field(le=2**24)]
Experts = Annotated[Count, Field(le=4096)]


class Model(Settings):
    """A transformer: a dense one, or with `experts` a mixture of experts."""

    kind: Literal["custom"] = "custom"
    parameters: Parameters  # such as 7B, 350M or 7e9, with those of all experts
    layers: Auto[Layers] = None  # from 12 × layers × hidden² parameters, with hidden = 128 × layers
    hidden: Auto[Width] = None  # from 12 × layers × hidden² parameters
    heads: Auto[Width] = None  # of attention; about one for each 128 of `hidden`
    kv_heads: Auto[Width] = None  # the key-value heads of grouped-query attention; as many as `heads`
    sequence: Width = 2048  # tokens
    experts: Maybe[Experts] = None  # in each layer, without those that every token passes
    active_experts: Auto[Experts] = None  # to which each token is routed; 2
    expert_hidden: Auto[Width] = None  # the inner size of an expert's gated MLP; from `parameters`
    dense_layers: Annotated[Whole, Field(ge=0, le=1000)] = 0  # the first layers, which have no experts

    @model_validator(mode="after")
    def _groups_are_equal(self) -> "Model":
        if self.kv_heads and (not self.heads or self.heads % self.kv_heads):
            raise SettingError("it needs `heads` to be written, as a multiple of it", "kv_heads")
        return self

    @model_validator(mode="after")
    def _experts_are_whole(self) -> "Model":
        for key in ("active_experts", "expert_hidden", "dense_layers"):
            if getattr(self, key) and not self.experts:
                raise SettingError("it needs `experts`", key)
        if (self.active_experts or 0) > (self.experts or 0):
            raise SettingError(f"there are only {self.experts} experts", "active_experts")
        if self.expert_hidden and not (self.layers and self.hidden):
            raise SettingError("it needs `layers` and `hidden` to be written", "expert_hidden")
        if self.dense_layers >= (self.layers or 1):
            raise SettingError("it needs `layers` to be written, as a larger number", "dense_layers")
        return self


class Gpt3(Settings):
    kind: Literal["gpt-3"] = "gpt-3"
    sequence: Width = 2048


class Llama8(Settings):
    kind: Literal["llama-3.1-8b"] = "llama-3.1-8b"
    sequence: Width = 8192


class Llama70(Settings):
    kind: Literal["llama-3.1-70b"] = "llama-3.1-70b"
    sequence: Width = 8192


class Llama405(Settings):
    kind: Literal["llama-3.1-405b"] = "llama-3.1-405b"
    sequence: Width = 8192


class Mixtral(Settings):
    kind: Literal["mixtral-8x7b"] = "mixtral-8x7b"
    sequence: Width = 4096


class DeepSeek(Settings):
    kind: Literal["deepseek-v3"] = "deepseek-v3"
    sequence: Width = 4096


AnyModel = Model | Gpt3 | Llama8 | Llama70 | Llama405 | Mixtral | DeepSeek
