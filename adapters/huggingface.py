"""Hugging Face models, run by transformers on a CPU, CUDA or MPS."""

import os
import zlib
from collections.abc import Mapping
from typing import Any

import torch
import transformers

from steerer.adapters.local.backend import LocalBackend
from steerer.adapters.local.formats import format_for
from steerer.adapters.local.job import Job
from steerer.models.loading import load_config, load_model, load_tokenizer
from steerer.types.errors import InputError


class HuggingFaceBackend(LocalBackend):
    """A model by name or folder, a text-generation pipeline, or a loaded model.

    A pipeline or loaded model is used where it is and as it is: `device` and `dtype` apply to
    those that we load.
    """

    def __init__(
        self,
        model: Any,
        tokenizer: Any = None,
        *,
        device: str | None = None,
        dtype: str | None = None,
        batch_size: int = 32,
    ) -> None:
        self._defaults: Any = None
        if isinstance(model, transformers.Pipeline):
            self._defaults = getattr(model, "generation_config", None)
            model, tokenizer = model.model, tokenizer or model.tokenizer
        elif isinstance(model, str | os.PathLike):
            name = os.path.expanduser(model)
            seq2seq = load_config(name).is_encoder_decoder
            kind = "AutoModelForSeq2SeqLM" if seq2seq else "AutoModelForCausalLM"
            model = load_model(getattr(transformers, kind), name, device, dtype)
        if not hasattr(model, "generate"):
            raise InputError(f"a {type(model).__name__} cannot generate text")
        if tokenizer is None and not model.name_or_path:
            raise InputError("this model has no name: pass HuggingFaceBackend(model, tokenizer)")
        tokenizer = tokenizer or load_tokenizer(model.name_or_path)
        self._defaults = self._defaults or model.generation_config
        config = model.config
        positions = getattr(config.get_text_config(), "max_position_embeddings", None)
        super().__init__(
            format_for(config, tokenizer),
            positions or min(tokenizer.model_max_length, 4096),
            self._defaults.eos_token_id,
            causal=not config.is_encoder_decoder,
        )
        self.network = model
        self.model = model.name_or_path
        self.name = f"hf:{self.model}"
        self.batch_size = batch_size

    def advance(self, jobs: list[Job]) -> None:
        """Finish the oldest job, and others with its options: of like length, to save padding."""
        first, batch = jobs[0], jobs[:1]
        others = [job for job in jobs[1:] if job.options == first.options]
        for job in sorted(others, key=lambda job: abs(len(job.ids) - len(first.ids))):
            # Rows are padded to the longest, so there must also be room for the longest reply.
            width = max(len(other.ids) for other in (job, *batch))
            longest = max(other.max_tokens for other in (job, *batch))
            if (len(batch) + 1) * self.beams(first.options) > self.batch_size:
                break
            if width + longest <= self._positions:
                batch.append(job)
        with self.failing([job.call for job in batch]):
            self._run(batch, self._settings(first.options))

    def beams(self, options: Mapping[str, Any]) -> int:
        """The call's number, or else the model's own."""
        return int(options.get("num_beams") or self._defaults.num_beams or 1)

    @property
    def _positions(self) -> int:
        return self.context * (2 if self.encoder_decoder else 1)

    def _settings(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """The model's own defaults, under the call's options in transformers' words."""
        asked = dict(options)
        if "n" in asked:
            asked["num_return_sequences"] = asked.pop("n")
        if asked.get("temperature") == 0:
            asked |= {"do_sample": False, "temperature": None, "top_p": None, "top_k": None}
        elif asked.keys() & {"temperature", "top_p", "top_k", "min_p"}:
            asked.setdefault("do_sample", True)
            if "temperature" in asked:
                asked["temperature"] = float(asked["temperature"])
        defaults = self._defaults.to_diff_dict()
        for key in ("transformers_version", "_from_model_config", "max_new_tokens"):
            defaults.pop(key, None)
        pad = self.format.tokenizer.pad_token_id
        return {
            **defaults,
            "max_length": None,
            "eos_token_id": sorted(self.end_tokens),
            "pad_token_id": min(self.end_tokens) if pad is None else pad,
            **asked,
        }

    def _run(self, jobs: list[Job], settings: dict[str, Any]) -> None:
        width, device = max(len(job.ids) for job in jobs), self.network.device
        ids = torch.full((len(jobs), width), settings["pad_token_id"])
        mask = torch.zeros_like(ids)
        for row, job in enumerate(jobs):
            span = slice(len(job.ids)) if self.encoder_decoder else slice(-len(job.ids), None)
            ids[row, span], mask[row, span] = torch.tensor(job.ids), 1

        choices = settings.get("num_return_sequences") or 1
        # With beams or several choices, a reply's tokens are known only at the end.
        live = choices == 1 and (settings.get("num_beams") or 1) == 1

        seeded = any(job.seed is not None for job in jobs)

        def finished(sequences: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
            done = [all(job.over for job in jobs)] * len(sequences)
            if live:
                done = [job.add(t) for job, t in zip(jobs, sequences[:, -1].tolist(), strict=True)]
            for job in () if seeded else jobs:  # a seed holds torch's random state until the end
                job.call.finish()
            return torch.tensor(done, device=device)

        devices = [] if device.type == "cpu" else [device]
        with torch.random.fork_rng(devices, seeded, device_type=device.type):
            if seeded:
                torch.manual_seed(zlib.crc32(repr([job.entropy for job in jobs]).encode()))
            sequences = self.network.generate(
                input_ids=ids.to(device),
                attention_mask=mask.to(device),
                max_new_tokens=max(job.max_tokens for job in jobs),
                stopping_criteria=[finished],
                **settings,
            )
        rows = sequences[:, 1 if self.encoder_decoder else width :].tolist()
        for number, job in enumerate(jobs):
            if not live:
                best, *others = rows[number * choices : (number + 1) * choices]
                job.others = [self._until_end(tokens)[: job.max_tokens] for tokens in others]
                any(map(job.add, best))
            job.finish_reason = job.finish_reason or "stop"  # as by the option `max_time`

    def _until_end(self, tokens: list[int]) -> list[int]:
        ends = (i + 1 for i, token in enumerate(tokens) if token in self.end_tokens)
        return tokens[: next(ends, None)]
