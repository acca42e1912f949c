"""Every way to call a Steerer, each giving the text."""

import asyncio

import pytest


async def collect(stream):
    return [piece async for piece in stream]


CALLS = {
    "chat": lambda bot, m, **kw: bot.chat(m, **kw).text,
    "achat": lambda bot, m, **kw: asyncio.run(bot.achat(m, **kw)).text,
    "stream": lambda bot, m, **kw: "".join(bot.stream(m, **kw)),
    "astream": lambda bot, m, **kw: "".join(asyncio.run(collect(bot.astream(m, **kw)))),
    "batch": lambda bot, m, **kw: bot.batch([m], **kw)[0].text,
    "abatch": lambda bot, m, **kw: asyncio.run(bot.abatch([m], **kw))[0].text,
}
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
