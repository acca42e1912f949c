"""Game characters on one model, with moods that change each turn.

Set OPENAI_MODEL, and OPENAI_API_KEY or (for a local server) OPENAI_BASE_URL.
"""

import os

from steerer import Steerer

bot = Steerer(f"openai:{os.environ['OPENAI_MODEL']}", options={"max_tokens": 80})
guard = [{"role": "system", "content": "You are Brann, who guards the north gate."}]

for line, mood in [
    ("Open the gate.", "annoyance"),
    ("I bring word from the queen.", "surprise"),
    ("The dragon is right behind me.", "fear"),
]:
    guard.append({"role": "user", "content": line})
    print(f"You: {line}\nBrann ({mood}): ", end="")
    with bot.stream(guard, emotion=mood) as stream:
        for piece in stream:
            print(piece, end="", flush=True)
    print()
    guard.append({"role": "assistant", "content": stream.reply.text})
