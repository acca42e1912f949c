"""A conversation that works directly works through steerer, and only the reply's text differs."""

import random

import pytest
from proxy.strict import SOURCE, StrictChat, StrictMessages, StrictResponses

from steerer.proxy import wrap

MESSAGES = [
    "I got the job!",
    "Where is my parcel?",
    "My father died last night.",
    "I'm so angry, the kettle leaks again.",
    "Translate into French: the shop is closed today.",
    "Wo ist mein Paket, und wann kommt es an?",
]
TEXTS = ["It is on its way. ", "Schön, 🙂 see ", "[1] says so. ", "# Plan\nGo. ", "You idiot. "]
GUARDS = {
    "tact": [True, False],
    "tag": [True, False],
    "attempts": [1, 2],
    "safety": [False, lambda text: "idiot" in text],
    "emotion": ["joy", "auto"],
}
OF_THE_TEXT = {"text", "content", "start_index", "end_index", "signature"}


def without_text(value):
    if isinstance(value, list):
        return list(map(without_text, value))
    if isinstance(value, dict):
        kept = {k: v for k, v in value.items() if k not in OF_THE_TEXT or isinstance(v, list)}
        return {key: without_text(item) for key, item in kept.items() if item is not None}
    return value


def talk(kind, seed, steer):
    """Each reply of a conversation that depends on the seed alone."""
    rng = random.Random(seed)
    server = kind(random.Random(seed), rng.choice([None, "You sell kettles."]))
    server.model, server.tools = rng.choice(["own", "own-1b"]), rng.random() < 0.6
    client = steer(server.client(), **{name: rng.choice(own) for name, own in GUARDS.items()})
    for _ in range(4):
        server.say("user", rng.choice(MESSAGES))
        emotion = {"x-steerer-emotion": "pride"} if rng.random() < 0.2 else {}
        if begun := rng.random() < 0.15:
            server.say("assistant", "Once there were")
        for calls in [True] * rng.randrange(3) * (server.tools and not begun) + [False]:
            texts = rng.choices(["text", "cited"], k=rng.randint(not calls, 3))
            server.plan = [("thought", "")] * (not begun and rng.random() < 0.7)
            server.plan += [(one, rng.choice(TEXTS)) for one in texts] + [("call", "")] * calls
            yield server.ask(client.with_options(default_headers=emotion), rng.random() < 0.5)
            if calls:
                server.give_result(rng.choice([None, None, *MESSAGES]))


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("kind", [StrictChat, StrictResponses, StrictMessages])
def test_every_turn_is_accepted_and_only_the_text_differs(kind, seed):
    guards = {}
    direct = talk(kind, seed, lambda client, **settings: guards.update(settings) or client)
    for (plain, _, _), (reply, cited, blocked) in zip(direct, talk(kind, seed, wrap), strict=True):
        assert blocked == bool(guards["safety"] and "idiot" in str(plain))
        assert not (blocked and "idiot" in str(reply))
        if not blocked:
            assert without_text(reply) == without_text(plain)
            assert set(cited) <= {SOURCE}
