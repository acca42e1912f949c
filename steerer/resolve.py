"""Turns what users give (specs, names, paths, functions) into backends and policies.

This is the only place where the core reaches the adapters and policies, and it imports each late.
"""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Awaitable, Callable
from operator import attrgetter
from typing import Any
from weakref import WeakValueDictionary

from steerer.backend import BaseBackend
from steerer.errors import InputError, PolicyError, describe, needs_extra
from steerer.protocols import Backend, Policy

DEFAULT_BACKEND = "hf:HuggingFaceTB/SmolLM2-360M-Instruct"

BackendLike = str | Backend | Callable[..., str | Awaitable[str]]
PolicyLike = str | os.PathLike[str] | Policy

# Steerers that name the same local model share one copy for as long as any of them lives.
_loaded: WeakValueDictionary[str, BaseBackend] = WeakValueDictionary()


def _huggingface(model: Any) -> BaseBackend:
    with needs_extra("local", "A Hugging Face model"):
        from steerer.adapters.huggingface import HuggingFaceBackend
    return HuggingFaceBackend(model)


def _onnx(model: str) -> BaseBackend:
    with needs_extra("local", "The fast engine"):
        from steerer.adapters.onnx import OnnxBackend
    return OnnxBackend(model)


def _openai(model: str) -> BaseBackend:
    from steerer.adapters.openai import OpenAIBackend

    return OpenAIBackend(model)


def _rasa(url: str) -> BaseBackend:
    from steerer.adapters.rasa.backend import RasaBackend

    return RasaBackend(url)


def _ray(spec: str) -> BaseBackend:
    with needs_extra("ray", "A Ray cluster"):
        from steerer.adapters.ray import RayBackend
    return RayBackend(spec)


def _python(path: str) -> BaseBackend:
    return resolve_backend(import_object(path))


_SPECS: dict[str, tuple[str, Callable[[str], BaseBackend]]] = {
    "hf": ("NAME_OR_FOLDER", _huggingface),
    "onnx": ("NAME_OR_FOLDER", _onnx),
    "openai": ("MODEL", _openai),
    "rasa": ("URL", _rasa),
    "ray": ("SPEC", _ray),
    "py": ("module:function", _python),
}
_LOCAL = ("hf", "onnx", "ray")
SPEC_FORMS = ", ".join(f"{scheme}:{form}" for scheme, (form, _) in _SPECS.items())
JUDGE_FORMS = "emotion, FOLDER, hf:NAME, topics[:FILE], entailment[:NAME], py:module:function"


def resolve_backend(backend: object) -> BaseBackend:
    """The backend that a spec, function, pipeline, model or object stands for."""
    from steerer.adapters.custom import FunctionBackend, ObjectBackend

    if isinstance(backend, BaseBackend):
        return backend
    if isinstance(backend, str):
        return _from_spec(backend)
    if isinstance(backend, type):
        raise InputError(f"the backend is the class {backend.__name__}; pass an instance of it")
    packages = {base.__module__.partition(".")[0] for base in type(backend).__mro__}
    if "transformers" in packages:
        return _huggingface(backend)
    if "openai" in packages:
        raise InputError("a client needs a model: pass OpenAIBackend(MODEL, client=client)")
    if hasattr(backend, "complete") or hasattr(backend, "acomplete"):
        return ObjectBackend(backend)
    if callable(backend):
        return FunctionBackend(backend)
    raise InputError(
        f"a backend is a spec ({SPEC_FORMS}), a function, or an object with a complete() method, "
        f"not {type(backend).__name__}"
    )


def _from_spec(spec: str) -> BaseBackend:
    scheme, _, target = spec.partition(":")
    if scheme not in _SPECS or not target:
        raise InputError(f"a backend spec is one of: {SPEC_FORMS}")
    backend = _loaded.get(spec) or _SPECS[scheme][1](target)
    if scheme in _LOCAL and not os.path.exists(target.rpartition(":")[2]):  # a folder may change
        _loaded[spec] = backend
    return backend


def import_object(path: str) -> Any:
    """The object that `module:name` names. As with `python -m`, the current folder is searched."""
    module, _, name = path.partition(":")
    if not module or not name:
        raise InputError(f"py:{path} should be py:module:function")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return attrgetter(name)(importlib.import_module(module))
    except (ImportError, AttributeError) as error:
        raise InputError(f"cannot load py:{path}: {error}") from error
    except Exception as error:
        raise InputError(f"importing {module} raised {describe(error)}") from error


def resolve_policy(policy: object) -> Callable[[BaseBackend], Policy]:
    """Read a policy now, and return a function that completes it for a backend."""
    from steerer.files import holds_tensors
    from steerer.policies.bundled import GENERATOR, NAMED, bundled_for
    from steerer.policies.instruction import InstructionPolicy, read_policy

    if isinstance(policy, Policy):
        return lambda backend: policy
    if not isinstance(policy, str | os.PathLike):
        raise PolicyError(
            "a policy is a name, a path, or an object with a prompt() method, "
            f"not {type(policy).__name__}"
        )
    if policy in NAMED:
        return NAMED[str(policy)]
    if policy == "generator" or holds_tensors(policy):
        with needs_extra("local", "A prompt generator"):
            from steerer.policies.generator.policy import GeneratorPolicy, Writer
        writer = Writer.of(GENERATOR if policy == "generator" else policy)
        return lambda backend: GeneratorPolicy(writer, bundled_for(backend))
    if not os.path.exists(policy):
        raise PolicyError(
            f"there is no policy file {os.fspath(policy)!r}, "
            f"and the bundled policies are: {', '.join(NAMED)}, generator"
        )
    file = read_policy(policy)
    return lambda backend: InstructionPolicy(file, *bundled_for(backend).files)
