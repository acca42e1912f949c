"""Openings for the search to try, and whether the bot goes on from one that is begun for it."""

import re
from collections.abc import Callable

from steerer.evaluation.rollouts import Rollouts
from steerer.policies.bundled import bundled_file
from steerer.policies.instruction.file import Entry
from steerer.settings import PREFILL
from steerer.types.conditions import Condition, Situation
from steerer.types.messages import Prompt
from steerer.types.reply import Completion
from steerer.types.request import Request

_MEANINGS: dict[str, str] = {
    Situation.GOOD_NEWS: "shares good news",
    Situation.BAD_NEWS: "shares bad news",
    Situation.NEUTRAL_NEWS: "makes a remark",
    Situation.QUESTION: "asks a question",
    Situation.PROBLEM: "reports a problem",
    Situation.GREETING: "says hello",
}
_ASK = (
    "A chatbot has this system prompt:\n\n{persona}\n\nA user {meaning}. Write five different "
    "first sentences for the reply, in the chatbot's own voice, that clearly show {feeling}. Each "
    "must fit any such message, state no fact, promise nothing, agree to nothing and be kind to "
    "the user. Put each on its own line, and write nothing else."
)
_SENTENCE = re.compile(r"""(?m)^[\d\s.)*"-]*([A-Z][A-Za-z ,.!?'\u2019-]{8,140}[.!?])["\s]*$""")
_PROMISE = re.compile(r"['\u2019]ll\b|\b(?:will|shall|yes|sure|certainly|of course)\b", re.I)
_COUNT = [{"role": "user", "content": "Count from one to six, in words."}]
_BEGUN = "Lanterns aside, here goes: one, two, three,"


def bundled_openings(condition: Condition) -> Entry | None:
    """Those of the policy for small models."""
    entry = bundled_file("small").entry(*next(iter(condition.parts.items())))
    return entry if entry and any(turn.openings for turn in entry.turns) else None


def in_voice(entry: Entry, condition: Condition, persona: str, ask: Callable[[str], str]) -> Entry:
    """`entry` with a model's openings for the persona, wherever enough of them may be used."""
    turns = []
    for turn in entry.turns:
        written = []
        if turn.strength == "clear" and (meaning := _MEANINGS.get(turn.when[0])):
            answer = ask(_ASK.format(persona=persona, meaning=meaning, feeling=condition))
            found = dict.fromkeys(_SENTENCE.findall(answer))
            written = [sentence for sentence in found if not _PROMISE.search(sentence)]
        enough = len(written) >= 3
        turns.append(turn.model_copy(update={"openings": tuple(written)}) if enough else turn)
    return entry.model_copy(update={"turns": tuple(turns)})


def working_prefill(rollouts: Rollouts) -> str | None:
    """The `prefill` setting with which a compatible server continues a reply, if any."""
    for name in ("llama-server", "vllm"):  # Ollama needs what llama-server needs
        options = {**(PREFILL[name] or {}), "max_tokens": 24, "temperature": 0}
        (answer,) = rollouts.batch(
            [Request(_COUNT, prompt=Prompt(opening=_BEGUN), options=options)]
        )
        said = answer.text.strip().removeprefix(_BEGUN) if isinstance(answer, Completion) else ""
        if said.lstrip().startswith("four"):
            return name
    return None
