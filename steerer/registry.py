"""Turns settings into parts: specs, names, paths and functions into a backend and a turn.

Each part is imported here when it is first asked for, which keeps `import steerer` quick.
"""

import functools
import os
import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

from steerer.adapters.base import BaseBackend
from steerer.adapters.custom import FunctionBackend, ObjectBackend
from steerer.settings import (
    BACKEND_FORMS,
    FALLBACK,
    JUDGE_FORMS,
    PREFILL,
    SAFETY_FORMS,
    THRESHOLD,
    Check,
    Settings,
)
from steerer.turn.filters.tag import Tag
from steerer.turn.steps import Steps
from steerer.turn.turn import Turn
from steerer.types.conditions import Condition, Kind
from steerer.types.errors import InputError, PolicyError, needs_extra
from steerer.types.messages import Message
from steerer.types.protocols import Judge, Policy, Tact
from steerer.types.reply import Reply
from steerer.types.request import Request
from steerer.utils.model_names import takes_system, thinks
from steerer.utils.specs import import_object, parse_spec

if TYPE_CHECKING:
    from steerer.guards.safety import Safety
    from steerer.judges.panel import Panel

DEFAULT_ENTAILMENT = "cross-encoder/nli-deberta-v3-xsmall"

# For each scheme: what makes it, and the extra that a local model needs.
_BACKENDS = {
    "hf": ("steerer.adapters.huggingface:HuggingFaceBackend", "local"),
    "onnx": ("steerer.adapters.onnx:fastest_backend", "local"),
    "ray": ("steerer.adapters.ray:RayBackend", "ray"),
    "openai": ("steerer.adapters.openai:OpenAIBackend", None),
    "rasa": ("steerer.adapters.rasa.backend:RasaBackend", None),
}


def turn_factory(settings: Settings) -> Callable[[BaseBackend], Turn]:
    """The one place where a turn is built.

    The backend comes later, so that a wrong setting is refused before its model is loaded.
    """
    policy_for = resolve_policy(settings.policy, settings.template, settings.place)
    tag = _switched(settings.tag, settings.tag_format)
    label = None if tag is False else Tag() if tag is True else Tag(tag)
    panel = None
    if settings.judge is not None or settings.attempts > 1:
        panel = resolve_panel(settings.judge, [settings.toward()])
    fitting = partial(_fitting_emotion, auto_table(settings), panel.own if panel else None)
    (tact, is_long), safety = _tact(settings.tact), _safety(settings)

    def turn_for(backend: BaseBackend) -> Turn:
        usual: dict[str, bool] | None = {} if backend.prefill else None
        prefill = PREFILL[settings.prefill] if settings.prefill else usual
        policy = policy_for(backend.model)
        reads_situation = getattr(policy, "reads_situation", False)
        asks_for_text = partial(_asks_for_text, reads_situation)
        if tact or reads_situation:
            _asks_for_text(True, "Hello.")  # loads the model now, so that no message waits for it
        return Turn(
            policy=policy,
            panel=panel,
            tact=tact,
            is_long=is_long,
            asks_for_text=asks_for_text,
            fitting_emotion=fitting,
            safety=safety,
            tag=label,
            attempts=settings.attempts,
            prefill=None if thinks(backend.model) else prefill,
            repeatable=backend.repeatable,
            live=backend.streams,
            takes_system=not backend.remote or takes_system(backend.model),
            field=settings.field,
        )

    return turn_for


def _switched(switch: object, choice: object) -> Any:
    """What a guard is to use: False for off, True for its default. A choice turns it on."""
    if switch is None or switch is True:
        return bool(switch) if choice is None else choice
    return switch


def resolve_backend(backend: object) -> BaseBackend:
    """The backend that a spec, function, pipeline, model or object stands for."""
    if isinstance(backend, BaseBackend):
        return backend
    if isinstance(backend, str):
        scheme, target = parse_spec(backend, BACKEND_FORMS, "a backend spec")
        if scheme == "py":
            return resolve_backend(import_object(target))
        if not _BACKENDS[scheme][1]:
            return _backend(scheme, target)
        from steerer.models.cache import shared

        name = target.rpartition(":")[2]
        return shared(backend, name, partial(_backend, scheme, target))
    if isinstance(backend, type):
        raise InputError(f"the backend is the class {backend.__name__}; pass an instance of it")
    packages = {base.__module__.partition(".")[0] for base in type(backend).__mro__}
    if "transformers" in packages:
        return _backend("hf", backend)
    if "openai" in packages:
        raise InputError("a client needs a model: pass OpenAIBackend(MODEL, client=client)")
    if hasattr(backend, "complete") or hasattr(backend, "acomplete"):
        return ObjectBackend(backend)
    if callable(backend):
        return FunctionBackend(backend)
    raise InputError(
        f"a backend is a spec ({BACKEND_FORMS}), a function, or an object with a "
        f"complete() method, not {type(backend).__name__}"
    )


def _backend(scheme: str, target: object) -> BaseBackend:
    path, extra = _BACKENDS[scheme]
    with needs_extra(extra, f"The backend {scheme}:") if extra else nullcontext():
        backend: BaseBackend = pkgutil.resolve_name(path)(target)
    return backend


def resolve_policy(
    policy: object, template: str | None = None, place: Any = None
) -> Callable[[str | None], Policy]:
    """Read a policy now, and return a function that completes it for a model's name."""
    from steerer.policies.bundled import GENERATOR, NAMED, bundled_for
    from steerer.policies.instruction import Instruction, InstructionPolicy, read_policy
    from steerer.utils.files import holds_tensors

    if template is not None:
        policy = Instruction(str(template), place or "system")
    if isinstance(policy, Policy):
        return lambda model: policy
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
        return lambda model: GeneratorPolicy(writer, bundled_for(model))
    if not os.path.exists(policy):
        raise PolicyError(
            f"there is no policy file {os.fspath(policy)!r}, "
            f"and the bundled policies are: {', '.join(NAMED)}, generator"
        )
    file = read_policy(policy)
    return lambda model: InstructionPolicy(file, *bundled_for(model).files)


def resolve_judge(judge: object) -> Judge:
    """The judge that a spec, folder, function or object stands for."""
    from steerer.judges import EmotionJudge, FunctionJudge, ReplyJudge, TopicJudge, TrainedJudge

    if isinstance(judge, Judge):
        return judge
    if not isinstance(judge, str | os.PathLike):
        if callable(function := getattr(judge, "scores", judge)):
            return FunctionJudge(function)
        raise InputError("a judge is a spec, a folder, a function, or an object with score()")
    if os.path.isfile(os.path.join(judge, "judge.json")):
        return TrainedJudge(judge)
    what = f"{os.fspath(judge)!r} is no folder with a judge.json; a judge"
    match parse_spec(os.fspath(judge), JUDGE_FORMS, what):
        case "reply", _:
            return ReplyJudge()
        case "llm", spec:
            from steerer.judges.llm import LLMJudge

            return LLMJudge(resolve_backend(spec))
        case "topics", file:
            return TopicJudge(file or None)
        case "py", path:
            return resolve_judge(import_object(path))
        case "hf" | "entailment" as scheme, name:
            with needs_extra("local", f"The judge {judge}"):
                from steerer.judges.huggingface import EntailmentJudge, HuggingFaceJudge
            if scheme == "hf":
                return HuggingFaceJudge(name)
            return EntailmentJudge(name or DEFAULT_ENTAILMENT)
    return EmotionJudge()


@functools.cache
def _default_judge(kind: Kind) -> Judge:
    return resolve_judge({"emotion": "reply", "topic": "topics", "tone": "entailment"}[kind])


def resolve_panel(judge: object, conditions: Iterable[Condition] = ()) -> Panel:
    """The user's judge, if any, beside the default ones. Those of `conditions` are loaded now."""
    from steerer.judges.panel import Panel

    panel = Panel(None if judge is None else resolve_judge(judge), _default_judge)
    for condition in conditions:
        panel.judges(condition)
    return panel


def _tact(tact: bool | Check) -> tuple[Tact | None, Callable[[Sequence[Message]], bool]]:
    """The check, and what says whether it has much to read."""
    if not tact:
        return None, lambda messages: False
    from steerer.guards.tact import is_long, own_reason, tact_reason

    if callable(tact):
        return partial(own_reason, tact), lambda messages: False
    return tact_reason, is_long


def _asks_for_text(reads_situation: bool, text: str) -> bool:
    """If the policy will want the whole situation, that is read now, and is then at hand."""
    from steerer.judges.reader import asks_for_text, situation_of

    return situation_of(text) == "text" if reads_situation else asks_for_text(text)


def auto_table(settings: Settings) -> Mapping[str, str | None] | None:
    """The user's own table for `emotion="auto"`, checked."""
    if settings.auto_table is None:
        return None
    from steerer.guards.auto import read_table

    return read_table(settings.auto_table)


def _fitting_emotion(
    table: Mapping[str, str | None] | None, judge: Judge | None, text: str
) -> str | None:
    from steerer.guards.auto import FITTING, fitting_emotion

    return fitting_emotion(text, FITTING if table is None else table, judge)


def _safety(settings: Settings) -> Safety | None:
    if (classifier := _switched(settings.safety, settings.safety_classifier)) is False:
        return None
    from steerer.guards.classifiers import MAYBE_KIND, default_scorer
    from steerer.guards.safety import Safety, help_or

    threshold, own = settings.safety_threshold or THRESHOLD, settings.safety_fallback
    fallback = (lambda conversation: own) if own else partial(help_or, FALLBACK)
    for_distress = default_scorer(MAYBE_KIND) if classifier is True else None
    return Safety(_scorer(classifier), threshold, fallback, for_distress)


def _scorer(classifier: object) -> Callable[[Sequence[str]], list[float]]:
    from steerer.guards import classifiers

    if classifier is True:
        return classifiers.default_scorer()
    if callable(classifier):
        return classifiers.function_scorer(classifier)
    scheme, target = parse_spec(str(classifier), SAFETY_FORMS, "safety is True, a function, or it")
    if scheme == "py":
        return _scorer(import_object(target))
    if scheme == "openai":
        from steerer.guards.moderation import moderation_scorer

        return moderation_scorer(target)
    name, _, labels = target.partition("#")
    model: Any = (
        classifiers.int8_classifier(name) if scheme == "onnx" else resolve_judge(f"hf:{name}")
    )
    return classifiers.model_scorer(model, labels, f"{scheme}:{name}")


def rewording(turn: Turn, request: Request) -> Steps[Reply]:
    """The steps that reword the request's one message."""
    from steerer.rewording import reword_all

    (reply,) = yield from reword_all(turn, [request])
    return reply
