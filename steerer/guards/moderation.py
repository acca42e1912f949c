"""OpenAI's moderation endpoint as a safety classifier."""

from collections.abc import Sequence

import openai

from steerer.guards.safety import Scorer
from steerer.types.errors import BackendError, InputError
from steerer.utils.forking import fork_safe

_MODERATED_AT_ONCE = 32
_MODERATION_SECONDS = 30


def moderation_scorer(model: str) -> Scorer:
    """The highest of a text's categories."""
    try:
        client = fork_safe(openai.OpenAI(timeout=_MODERATION_SECONDS))
    except openai.OpenAIError:
        raise InputError("OpenAI's moderation needs OPENAI_API_KEY") from None

    def scores(texts: Sequence[str]) -> list[float]:
        found: list[float] = []
        for at in range(0, len(texts), _MODERATED_AT_ONCE):
            batch = list(texts[at : at + _MODERATED_AT_ONCE])
            try:
                results = client.moderations.create(input=batch, model=model or openai.omit).results
            except openai.APIStatusError as error:
                raise BackendError(f"OpenAI's moderation answered {error.status_code}") from None
            for result in results:
                categories = result.category_scores.model_dump(exclude_none=True)
                found.append(max(categories.values()))
        return found

    return scores
